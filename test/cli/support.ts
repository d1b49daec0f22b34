import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { execa } from "execa";
import { CLI } from "../support/paths.ts";

export const cli = (args, env = {}) =>
  execa(process.execPath, [CLI, ...args], { reject: false, env });

/** Runs a command on a scene's state directory. */
export const cliIn = (scene, command, ...args) =>
  cli([command, "--state-dir", scene.stateDir, ...args]);

export const snapshot = (folder) =>
  ["", ...readdirSync(folder, { recursive: true })].map((name) => [
    name,
    statSync(join(folder, name), { throwIfNoEntry: false })?.mtimeMs,
  ]);

/** A live host writes its notes for up to a second after a call has returned. */
export async function settledSnapshot(folder) {
  for (;;) {
    const before = snapshot(folder);
    await setTimeout(1500);
    if (isDeepStrictEqual(snapshot(folder), before)) return before;
  }
}
