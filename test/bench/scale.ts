import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { monitorEventLoopDelay } from "node:perf_hooks";
import { createAgentToAgentPolicy } from "acpx-lifecycle/visibility";
import { withScene } from "../support/scene.ts";
import { say, session } from "../support/sessions.ts";
import { compare, report, timed } from "./measure.ts";

const GRACE_MS = 1000;
const OTHER_PROCESSES = 2000;

export async function reaping() {
  const [beyondGrace, stalls] = [{}, {}];
  for (const trees of [20, 200]) {
    await withScene(async (scene) => {
      await leaveOrphans(scene, trees);
      // Younger than the orphans, so that each of them has to be examined.
      const script = `$| = 1; fork or do { <STDIN>; exit } for 1..${OTHER_PROCESSES}; print "ready"; 1 while wait > 0`;
      const others = spawn("perl", ["-e", script]);
      await once(others.stdout, "data");
      const controller = await scene.controller({ graceMs: GRACE_MS });

      const delay = monitorEventLoopDelay({ resolution: 1 });
      delay.enable();
      beyondGrace[`${trees} trees`] =
        (await timed(() => controller.reapStartupOrphans())) - GRACE_MS;
      delay.disable();
      stalls[`${trees} trees`] = delay.max / 1e6;

      assert.deepEqual(await scene.survivors(), []);
      assert.equal(scene.events.filter(({ signal }) => signal === "SIGKILL").length, trees * 2);
      others.stdin.end();
      await once(others, "exit");
    });
  }
  report(
    `Reaping stubborn orphans among ${OTHER_PROCESSES} other processes, beyond the grace period`,
    beyondGrace,
    "ms",
    "20 trees",
  );
  report("Longest stall of the event loop meanwhile", stalls, "ms");
}

/** Each is a real session whose host and wrapper were killed: an adapter and a daemon that ignore TERM. */
async function leaveOrphans(scene, count) {
  const daemon = scene.shape("daemon-without-environment");
  const script = '"$1" "$2" "$3" "$4" >/dev/null 2>&1; shift 4; exec "$@"';
  const mock = [
    "sh",
    "-c",
    script,
    "sh",
    ...daemon,
    ...scene.agent("--ignore-eof", "--ignore-term"),
  ];
  const host = await scene.host({ agents: { mock } });
  for (let made = 0; made < count; made += 2) {
    await Promise.all(
      [made, made + 1].map((n) => host.call("ensureSession", session(`orphan-${n}`))),
    );
  }
  const leases = await host.call("listLeases");
  process.kill(host.pid, "SIGSTOP");
  for (const { rootPid } of leases) process.kill(rootPid, "SIGKILL");
  await host.kill();
}

export function listing() {
  return withScene(async (scene) => {
    const peers = {
      "1,000 sessions": await withSessions(scene, 1000),
      "10,000 sessions": await withSessions(scene, 10_000),
    };
    report("Listing for a requester", await compare(7, peers, timed), "ms", "1,000 sessions");
  });
}

/** Copies one real session's files. Resolves to a function that lists them all. */
async function withSessions(scene, count) {
  const stateDir = join(scene.folder, String(count));
  const controller = await scene.controller({ stateDir });
  const handle = await controller.ensureSession(
    session("child-0", { spawnedBy: "agent:main:main" }),
  );
  await say(controller.runtime, handle, "hello");
  await controller.closeSession({ handle });

  const recordPath = (key) => join(stateDir, "sessions", `${key}.json`);
  const ownerPath = (key) =>
    join(stateDir, "owners", `${createHash("sha256").update(key).digest("hex")}.json`);
  for (const pathOf of [recordPath, ownerPath]) {
    const text = readFileSync(pathOf("child-0"), "utf8");
    for (let n = 1; n < count; n++)
      writeFileSync(pathOf(`child-${n}`), text.replaceAll("child-0", `child-${n}`));
  }
  const a2aPolicy = createAgentToAgentPolicy({ enabled: false });
  const sessions = controller.sessionsFor({
    requesterSessionKey: "agent:main:main",
    visibility: "tree",
    a2aPolicy,
  });
  return async () => assert.equal((await sessions.list()).length, count);
}
