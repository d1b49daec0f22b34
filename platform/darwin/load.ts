/** Wrong native code must not be able to hurt anyone, so a child process tries it out first. */
import { spawn } from "node:child_process";
import { hash } from "node:crypto";
import { once } from "node:events";
import { existsSync, lstatSync, statSync, writeFileSync } from "node:fs";
import { arch, tmpdir, version } from "node:os";
import { basename, dirname, extname, join } from "node:path";
import { isSea } from "node:sea";
import { ADDON_FILE } from "../koffi.ts";
import { findNode } from "../real-node.ts";
import type { Command, Platform } from "../types.ts";
import { createDarwinPlatform } from "./index.ts";
import { CHECK_VARIABLE, HUNG_UP_FD, PASSED, runSelfCheck } from "./self-check.ts";
import { runSpecimen, SPECIMEN_VARIABLE } from "./specimen.ts";

const CHECK_LIMIT_MS = 15_000;
const THIS_FILE = import.meta.filename;

/** Rejects, with the reason, unless the self-check has passed for this code on this system. */
export async function loadDarwinPlatform(standIn: string | undefined): Promise<Platform> {
  if (process.env[SPECIMEN_VARIABLE]) return runSpecimen();
  if (process.env[CHECK_VARIABLE]) return runSelfCheck(standIn);

  const receipt = receiptPath(standIn);
  if (!isOwnFile(receipt)) {
    await checkInChild();
    try {
      writeFileSync(receipt, JSON.stringify({ version: 1 }), { flag: "wx", mode: 0o600 });
    } catch {
      // The next process checks again.
    }
  }
  return createDarwinPlatform(standIn);
}

/** Only a pass is remembered, under a name that changes with the code, with Node and with macOS. */
function receiptPath(standIn: string | undefined): string {
  const files = [THIS_FILE, process.execPath, standIn].map((path) => {
    const { ino, ctimeMs } = (path && statSync(path, { throwIfNoEntry: false })) || {};
    return [path, ino, ctimeMs];
  });
  const key = hash("sha256", JSON.stringify([files, version(), arch(), process.geteuid?.()]));
  return join(tmpdir(), `acpx-lifecycle-checked-${key.slice(0, 32)}.json`);
}

/** Without `TMPDIR`, the folder is everyone's. */
function isOwnFile(path: string): boolean {
  return existsSync(path) && lstatSync(path).uid === process.geteuid?.();
}

async function checkInChild(): Promise<void> {
  const [program, ...args] = childCommand();
  const child = spawn(program, args, {
    env: { ...process.env, NODE_OPTIONS: undefined, [CHECK_VARIABLE]: "1" },
    stdio: ["pipe", "pipe", "ignore", "pipe"],
    timeout: CHECK_LIMIT_MS,
    killSignal: "SIGKILL",
  });
  await once(child, "spawn");
  child.stdin?.on("error", () => undefined).write("never read, never hung up");
  child.stdio[HUNG_UP_FD]?.destroy();
  let answer = "";
  child.stdout?.on("data", (chunk) => (answer += String(chunk)));
  await once(child, "close");

  if (answer === PASSED && child.exitCode === 0) return;
  const ending = child.killed
    ? `no answer came in ${CHECK_LIMIT_MS} ms`
    : `it ended with ${child.signalCode ?? `status ${String(child.exitCode)}`}`;
  const reason = answer === "" || answer === PASSED ? ending : answer;
  throw new Error(`the self-check of the macOS calls failed: ${reason}`);
}

/** A bundle of ours has only its own entry, so it starts again, and gets as far as this file. */
function childCommand(): Command {
  const folder = dirname(THIS_FILE);
  const inPackage = join(folder, "..", "platform", "darwin", "self-check-main.js");
  const isExec = basename(THIS_FILE) === "exec.cjs";
  const entry = isExec ? inPackage : join(folder, `self-check-main${extname(THIS_FILE)}`);
  if (existsSync(entry)) {
    const node = findNode();
    if (node === undefined) throw new Error('the macOS calls cannot be checked without a "node"');
    return [node, entry];
  }
  if (basename(THIS_FILE).startsWith("acpx-") || existsSync(join(folder, ADDON_FILE))) {
    return [process.execPath, ...(isSea() ? [] : [THIS_FILE]), ...process.argv.slice(2)];
  }
  throw new Error("the macOS calls cannot be checked from inside another program's bundle");
}
