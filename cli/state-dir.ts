import { existsSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { UsageError } from "./exit.ts";

export type CommonOptions = { stateDir?: string; json?: boolean };

/** Takes the controller's state directory, or that of the Gateway around it. */
export function findStateDir({ stateDir }: CommonOptions): string {
  if (stateDir === undefined) return resolve(gatewayStateDir(), "acpx");
  if (statSync(stateDir, { throwIfNoEntry: false })?.isDirectory() === false) {
    throw new UsageError(`--state-dir expects a folder, but ${stateDir} is a file.`);
  }
  const inner = resolve(stateDir, "acpx");
  const isOuter =
    statSync(inner, { throwIfNoEntry: false })?.isDirectory() &&
    !existsSync(join(stateDir, "instance.json"));
  return isOuter ? inner : resolve(stateDir);
}

export function findExistingStateDir(options: CommonOptions): string {
  const stateDir = findStateDir(options);
  if (existsSync(stateDir)) return stateDir;
  throw new Error(`There is no state directory at ${stateDir}. Name yours with --state-dir.`);
}

function gatewayStateDir(): string {
  const { OPENCLAW_STATE_DIR, OPENCLAW_HOME, OPENCLAW_PROFILE } = process.env;
  const profile = OPENCLAW_PROFILE && OPENCLAW_PROFILE !== "default" ? `-${OPENCLAW_PROFILE}` : "";
  return OPENCLAW_STATE_DIR || join(OPENCLAW_HOME || homedir(), `.openclaw${profile}`);
}
