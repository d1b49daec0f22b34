import { readFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { execa } from "execa";
import { watchdogsOf } from "../support/host.ts";
import { CLI } from "../support/paths.ts";
import { withScene } from "../support/scene.ts";
import { session } from "../support/sessions.ts";
import { until } from "../support/wait.ts";
import { processesNaming } from "../support/witness.ts";
import { median, printTable, show, sumOf, sumOverThreads, timed } from "./measure.ts";

const SESSIONS = 50;
const WATCH_SECONDS = 20;
/** V8 tidies its heap for a while after any work. */
const SETTLE_SECONDS = 20;

const wakeUps = (pid) => sumOverThreads(pid, "status", /ctxt_switches:\s+(\d+)/g);
const cpuSeconds = (pid) => sumOverThreads(pid, "schedstat", /^(\d+)/gm) / 1e9;
const mebibytes = (pid, field) =>
  sumOf(readFileSync(`/proc/${pid}/smaps_rollup`, "utf8"), field) / 1024;

export function limits() {
  return withScene(async (scene) => {
    const host = await scene.host({ graceMs: 1000 });
    const keys = Array.from({ length: SESSIONS }, (_, n) => `key-${n}`);
    const handles = await Promise.all(keys.map((key) => host.call("ensureSession", session(key))));
    const timeTurns = async () => {
      const times = [];
      for (const handle of handles.slice(0, 7))
        times.push(await timed(() => host.call("say", handle, "hello")));
      return show(median(times), "ms");
    };
    await Promise.all(handles.map((handle) => host.call("say", handle, "hello")));
    const warmTurn = await timeTurns();
    const timePs = async (cli) => {
      const times = [];
      for (let round = 0; round < 7; round++)
        times.push(
          await timed(() => execa(process.execPath, [cli, "ps", "--state-dir", scene.stateDir])),
        );
      return show(median(times), "ms");
    };
    const ps = await timePs(CLI);
    const [watchdog] = await watchdogsOf(host.pid);
    const watchdogMemory = mebibytes(watchdog.pid, /^Private_\w+:\s+(\d+)/gm);

    await host.call("heapUsed");
    await setTimeout(SETTLE_SECONDS * 1000);
    const [hostWakeUps, watchdogWakeUps] = await growthOf(() =>
      [host.pid, watchdog.pid].map(wakeUps),
    );
    await host.call("configure", { maxMemoryBytes: 2 ** 30 });
    // Its first sample measures every tree exactly.
    await setTimeout(5000);
    const [cpu] = await growthOf(() => [cpuSeconds(host.pid)]);

    const running = async () => [
      ...(await processesNaming(scene.treeFolder)),
      ...(await watchdogsOf(host.pid)),
    ];
    const before = describe(await running());
    await host.call("configure", { idleTimeoutMs: 1 });
    await until("the sessions are released", async () => (await running()).length === 0);
    const after = describe(await running());
    await host.call("configure", { idleTimeoutMs: 3_600_000 });

    printTable(
      [`With ${SESSIONS} idle sessions`, "Figure"],
      [
        ["Before an idle release", before],
        ["After it", after],
        ["A turn on a live session", warmTurn],
        ["`ps`", ps],
        ["The turn that resumes a released one", await timeTurns()],
        ["The host's CPU with a memory cap", show((100 * cpu) / WATCH_SECONDS, "% of a core")],
        [`The host's wake-ups in ${WATCH_SECONDS} s with no limit`, hostWakeUps],
        [`The watchdog's wake-ups in ${WATCH_SECONDS} s`, watchdogWakeUps],
        ["The watchdog's private memory", show(watchdogMemory, "MiB")],
      ],
    );
    await host.call("shutdown");
  });
}

async function growthOf(read) {
  const before = read();
  await setTimeout(WATCH_SECONDS * 1000);
  return read().map((value, n) => value - before[n]);
}

function describe(processes) {
  const memory = processes.reduce((sum, { pid }) => sum + mebibytes(pid, /^Pss:\s+(\d+)/gm), 0);
  return `${processes.length} processes, ${show(memory, "MiB")}`;
}
