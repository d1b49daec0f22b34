import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { availableParallelism } from "node:os";
import { createInterface } from "node:readline";
import { describe, test } from "node:test";
import { WRAPPER } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { leaseOf, rosterOf } from "./rosters.ts";
import { darwinFixture, platform } from "./support.ts";

const JOBS = 50;
const AGENT = [process.execPath, darwinFixture("jobs.mjs"), String(JOBS)];

function start(t, [program, ...args], env = {}) {
  const child = spawn(program, args, {
    stdio: ["pipe", "pipe", "inherit"],
    env: { ...process.env, ...env },
  });
  t.after(() => child.kill("SIGKILL"));
  return child;
}

async function jobsOf(t, agent) {
  const jobs = [];
  t.after(() => Promise.all(jobs.map((job) => platform.deliver(job, "SIGKILL"))));
  for await (const line of createInterface(agent.stdout)) {
    if (jobs.push(await platform.find(Number(line))) === JOBS) break;
  }
  return jobs;
}

describe("with every core busy, on the darwin back end", () => {
  test("the jobs of detached shells end, and a stranger's do not", async (t) => {
    for (let core = 0; core < availableParallelism(); core++) {
      start(t, ["perl", "-e", "my $end = time + 30; 1 while time < $end"]);
    }
    const wrapper = start(t, [WRAPPER, "--no-handshake", "--", ...AGENT], leaseOf(createScene(t)));
    const [jobs, strangers] = await Promise.all([jobsOf(t, wrapper), jobsOf(t, start(t, AGENT))]);
    const before = await platform.list();
    const followed = jobs.filter((job) => rosterOf(before.find(job)));

    wrapper.kill("SIGTERM");
    await once(wrapper, "exit");

    const table = await platform.list();
    const escaped = jobs.filter((job) => table.find(job));
    t.diagnostic(`${escaped.length} of ${JOBS} jobs escaped`);
    assert.equal(strangers.filter((job) => table.find(job)).length, JOBS);
    // A shell can come and go before the wrapper gets a core, so not every job can be promised.
    assert.ok(followed.length > 0);
    assert.deepEqual(
      followed.filter((job) => escaped.includes(job)),
      [],
    );
  });
});
