/** Prints every figure beside its peers': `npm run bench [-- SECTION...]`. Needs Linux and tini. */
import { availableParallelism, cpus, release } from "node:os";
import { execa } from "execa";
import { packOnce } from "../package/pack.ts";
import { installOpenClaw } from "../programs/openclaw.ts";
import { runInSandbox } from "../support/sandbox.ts";
import { enterPidNamespace } from "../support/systems.ts";
import { age } from "./age.ts";
import { containment } from "./containment.ts";
import { exec, idleServers } from "./exec.ts";
import { limits } from "./limits.ts";
import { reaping } from "./reaping.ts";
import { atOnce, sessions, supervisor, turns } from "./sessions.ts";
import { hostDeath, idle, start, throughput } from "./wrapper.ts";

const SECTIONS = {
  start,
  idle,
  throughput,
  hostDeath,
  sessions,
  turns,
  atOnce,
  supervisor,
  exec,
  idleServers,
  limits,
  age,
  reaping,
  containment,
  async plugin() {
    await Promise.all([installOpenClaw(), packOnce()]);
    if (!(await runInSandbox(["test/bench/plugin.ts"]))) process.exitCode = 1;
  },
};

const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(SECTIONS);
if (!chosen.every((name) => name in SECTIONS)) {
  throw new Error(`The sections are: ${Object.keys(SECTIONS).join(", ")}.`);
}
if ((await execa("tini", ["--version"], { reject: false })).failed) {
  throw new Error("tini is one of the peers. Install it with: apt-get install tini");
}
enterPidNamespace();
process.env.FIXTURE_SECONDS = "900";

console.log(
  `${availableParallelism()} × ${cpus()[0].model}, Linux ${release()}, Node ${process.version}`,
);
for (const name of chosen) await SECTIONS[name]();
