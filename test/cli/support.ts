import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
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
    statSync(join(folder, name)).mtimeMs,
  ]);
