/**
 * Runs the packed plugin in real Gateways. The cases share one PID namespace with them, so a
 * Gateway's death does not clear up for it. Arguments go to `node --test`.
 */
import { packOnce } from "../package/pack.ts";
import { installOpenClaw } from "../programs/openclaw.ts";
import { testInSandbox } from "../support/sandbox.ts";

await Promise.all([installOpenClaw(), packOnce()]);
// One case starts a process of another user's.
await testInSandbox(["test/plugin/*.suite.ts"], {
  asRoot: true,
  concurrency: 2,
  env: { FULL_MATRIX: process.env.FULL_MATRIX },
});
