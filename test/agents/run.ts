/** Runs the real agents against a scripted model. Arguments go to `node --test`. */
import { packOnce } from "../package/pack.ts";
import { installFromDebian } from "../programs/debian.ts";
import { installFromNpm } from "../programs/npm.ts";
import { installOpenClaw } from "../programs/openclaw.ts";
import { testInSandbox } from "../support/sandbox.ts";

await installFromDebian("basics", "workloads");
await Promise.all([installFromNpm("agents"), installOpenClaw(), packOnce()]);
await testInSandbox(["test/agents/*.suite.ts"], {
  concurrency: 2,
  env: { FULL_MATRIX: process.env.FULL_MATRIX },
});
