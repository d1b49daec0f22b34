/** Compares the back end's answers with what Node knows, about this process and two that it starts. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { statSync, writeSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import { errorMessage } from "../errors.ts";
import { loadKoffi } from "../koffi.ts";
import { sendSignal } from "../signal.ts";
import { variableOf } from "../table.ts";
import type { Platform } from "../types.ts";
import { bindDarwinCalls } from "./calls.ts";
import { Family } from "./family.ts";
import { createDarwinPlatform } from "./index.ts";
import { bindKqueue } from "./kqueue.ts";
import type { DarwinProcess } from "./process.ts";
import { SPECIMEN_VARIABLE, startSpecimen, type Specimen } from "./specimen.ts";

/** Set for the child, which then does nothing else. */
export const CHECK_VARIABLE = "ACPX_WRAPPER_SELF_CHECK";
export const PASSED = "passed";
/** The parent hangs this up at once. It writes to stdin, and keeps that open. */
export const HUNG_UP_FD = 3;

const EVENT_LIMIT_MS = 5000;
const CLOCK_SLACK_MS = 2000;
const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;

/** Prints the outcome, and exits. */
export async function runSelfCheck(standIn: string | undefined): Promise<never> {
  try {
    const platform = createDarwinPlatform(standIn);
    let stdinWasHungUp = false as boolean;
    platform.watchHangUp?.(0, () => (stdinWasHungUp = true));
    await checkSelf(platform);
    await checkSpecimen(platform, await startSpecimen());
    await checkChild(platform, standIn);
    await expectEvent(
      "a hang-up",
      new Promise<void>((on) => platform.watchHangUp?.(HUNG_UP_FD, on)),
    );
    expect("the end of a pipe", !stdinWasHungUp);
    writeSync(1, PASSED);
  } catch (error) {
    writeSync(1, errorMessage(error));
  }
  process.exit(0);
}

async function checkSelf(platform: Platform): Promise<void> {
  expect("the boot's id", UUID.test((await platform.realm()).boot));
  const self = await platform.find(process.pid);
  expect("a pid", self?.pid === process.pid && self.parentPid === process.ppid);
  expect("a state", !self.stopped && !self.exiting);

  const table = await platform.list();
  expect("the list of processes", !!table.find(self) && !!table.at(process.ppid));

  // Were two alike, strangers would pass for descendants.
  const ids = table.all.flatMap(({ uniqueId }: DarwinProcess) => uniqueId ?? []);
  expect("unique ids", ids.length > 1 && new Set(ids).size === ids.length);
  const versions = table.all.flatMap(({ version }: DarwinProcess) => version ?? []);
  expect("versions", new Set(versions).size === versions.length);
}

async function checkSpecimen(platform: Platform, specimen: Specimen): Promise<void> {
  const { pid, cpuMs, residentBytes: rss } = specimen;
  const found = await platform.find(pid);
  const listed = found && (await platform.list({ detailsSince: found.birth })).find(found);
  expect("the list of processes", listed?.details !== undefined);
  const { executable = "", argv } = listed.details;
  expect("an executable", isSameFile(executable, process.execPath));
  expect("the arguments", isDeepStrictEqual(argv, specimen.argv));
  expect("the environment", variableOf(listed, SPECIMEN_VARIABLE) === "1");

  const usage = (await platform.usage([listed])).get(pid);
  expect("memory", usage !== undefined && isBetween(usage.residentBytes, rss / 2, rss * 2));
  expect("memory", isBetween(usage.memoryBytes, rss / 100, rss * 4));
  expect("CPU time", isBetween(usage.cpuMs, cpuMs / 2, cpuMs * 4));
}

/** The shell and its `cat` end with their input, so they cannot outlive this process. */
async function checkChild(platform: Platform, standIn: string | undefined): Promise<void> {
  const before = Date.now();
  const shell = spawn("/bin/sh", ["-c", "read line; /bin/cat; read line"], {
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  });
  await once(shell, "spawn");
  const [after, exit, table] = [Date.now(), once(shell, "exit"), await platform.list()];
  const self: DarwinProcess | undefined = table.at(process.pid);
  const child: DarwinProcess | undefined = table.at(Number(shell.pid));
  expect("a parent", child !== undefined && table.parentOf(child) === self);
  expect("a session", child.groupId === child.pid && child.sessionId === child.pid);
  const bornAt = platform.timeOf(child.birth);
  expect("a birth", isBetween(bornAt, before - CLOCK_SLACK_MS, after + CLOCK_SLACK_MS));
  const { uniqueId = NaN, parentUniqueId = NaN } = child;
  expect("a parent's unique id", parentUniqueId === self?.uniqueId && uniqueId > parentUniqueId);
  expect("a parent's version", [undefined, self.version].includes(child.originalParentVersion));

  const koffi = loadKoffi();
  const calls = bindDarwinCalls(koffi, standIn);
  const [fork, loss] = [Promise.withResolvers<undefined>(), Promise.withResolvers<undefined>()];
  const family: Family = new Family(calls, bindKqueue(koffi, calls), {
    onGrowth: () => family.ids.size > 1 && fork.resolve(undefined),
    onLoss: () => loss.resolve(undefined),
  });
  family.add([child]);
  shell.stdin.write("\n");
  await expectEvent("a fork", fork.promise);
  expect("descent", family.ids.size === 2);

  const sent = await sendSignal(platform, { process: child, seenIn: table }, "SIGKILL");
  expect("a signal", sent === "sent");
  await expectEvent("a signal", exit);
  await expectEvent("an exit", loss.promise);
  expect("an exit", shell.signalCode === "SIGKILL" && !(await platform.find(child.pid)));
}

function expect(subject: string, isRight: boolean): asserts isRight {
  if (!isRight) throw new Error(`they were wrong about ${subject}`);
}

function expectEvent(subject: string, event: Promise<unknown>): Promise<unknown> {
  return new Promise((resolve, reject) => {
    setTimeout(reject, EVENT_LIMIT_MS, new Error(`they did not report ${subject}`));
    event.then(resolve, reject);
  });
}

function isBetween(value: number, least: number, most: number): boolean {
  return value >= least && value <= most;
}

/** The kernel may give the name of another hard link. */
function isSameFile(path: string, other: string): boolean {
  return statSync(path, { throwIfNoEntry: false })?.ino === statSync(other).ino;
}
