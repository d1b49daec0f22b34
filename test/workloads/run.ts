/** Runs real programs with and without us. Arguments go to `node --test`. */
import { installFromConda } from "../programs/conda.ts";
import { installFromDebian } from "../programs/debian.ts";
import { installFromNpm } from "../programs/npm.ts";
import { testInSandbox } from "../support/sandbox.ts";

await installFromDebian("basics", "workloads");
await Promise.all([installFromNpm("workloads"), installFromConda("sshd")]);
await testInSandbox(["test/workloads/table.suite.ts"], {
  env: { FULL_MATRIX: process.env.FULL_MATRIX },
});
