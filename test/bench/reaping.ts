import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { execa } from "execa";
import { plantOldSessions, UNUSED_PID } from "../support/old-sessions.ts";
import { withScene } from "../support/scene.ts";
import { longestStall, printTable, show, timed } from "./measure.ts";

const GRACE_MS = 1000;
const OTHER_PROCESSES = 2000;
const CASES = [
  { trees: 20, expiring: 0 },
  { trees: 20, expiring: 20_000 },
  { trees: 200, expiring: 0 },
  { trees: 2000, expiring: 0 },
];

/** For each lease id on its input, two processes that ignore SIGTERM and carry that id. */
const GROW = `
  use POSIX "setsid";
  $SIG{TERM} = "IGNORE";
  pipe(my $all_started, my $starting);
  for my $id (split " ", <STDIN>) {
    next if fork // die $!;
    setsid(); fork;
    $ENV{OPENCLAW_ACPX_LEASE_ID} = $id;
    exec { "sleep" } $ARGV[0], 300;
  }
  close $starting; <$all_started>`;

export async function reaping() {
  const rows = [];
  for (const { trees, expiring } of CASES) {
    const { gone, done, stall } = await withScene((scene) => timeReap(scene, trees, expiring));
    const times = [gone - GRACE_MS, (gone - GRACE_MS) / trees, done, stall];
    rows.push([trees, expiring, ...times.map((time) => show(time, "ms"))]);
  }
  printTable(
    [
      "Stubborn orphan trees",
      "Leases to expire",
      "Gone, beyond the grace period",
      "For each tree",
      "Whole reap",
      "Longest stall",
    ],
    rows,
  );
}

async function timeReap(scene, trees, expiring) {
  const { plantLease } = await plantOldSessions(scene, 1);
  for (let n = 0; n < expiring; n++) plantLease({ endedAt: 1 });
  const tally = { finished: 0, expired: 0, SIGKILL: 0 };
  let [start, gone, done] = [0, 0, 0];
  const controller = await scene.controller({
    graceMs: GRACE_MS,
    maxFinishedLeases: 5000,
    onEvent({ type, signal }) {
      tally[signal ?? type]++;
      if (type === "finished") gone = performance.now() - start;
    },
  });

  const dead = { host: { pid: UNUSED_PID, birth: "1" }, rootPid: UNUSED_PID };
  const open = { state: "open", endedAt: undefined, ending: undefined, ...dead };
  await execa("perl", ["-e", GROW, scene.treeFolder], {
    input: Array.from({ length: trees }, () => plantLease(open)).join(" "),
    env: { OPENCLAW_GATEWAY_INSTANCE_ID: controller.gatewayInstanceId },
    stdout: "ignore",
    stderr: "ignore",
  });
  // Younger than the orphans, so that each of them has to be examined.
  const script = `$| = 1; fork or do { <STDIN>; exit } for 1..${OTHER_PROCESSES}; print "ready"; 1 while wait > 0`;
  const others = spawn("perl", ["-e", script]);
  await once(others.stdout, "data");
  scene.defer(() => (others.stdin.end(), once(others, "exit")));

  const stall = await longestStall(async () => {
    start = performance.now();
    done = await timed(() => controller.reapStartupOrphans());
  });
  assert.deepEqual(await scene.survivors(), []);
  assert.deepEqual([tally.finished, tally.SIGKILL, tally.expired], [trees, trees * 2, expiring]);
  return { gone, done, stall };
}
