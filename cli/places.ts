/** Where state directories are. */
import { existsSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { expandHome, statePath } from "../leases/internal.ts";
import { UsageError } from "./exit.ts";

/** Takes a controller's state directory as it was typed, or that of the Gateway around it. */
export function readStateDir(typed: string): string {
  const { data: stateDir, error } = statePath.safeParse(typed);
  if (error) throw new UsageError(`--state-dir "${typed}": ${error.issues[0]?.message}.`);
  if (existsSync(stateDir) && !statSync(stateDir).isDirectory()) {
    throw new UsageError(`--state-dir expects a folder, but ${stateDir} is a file.`);
  }
  const inner = resolve(stateDir, "acpx");
  const isOuter =
    existsSync(inner) &&
    statSync(inner).isDirectory() &&
    !existsSync(join(stateDir, "instance.json"));
  return isOuter ? inner : resolve(stateDir);
}

export function gatewayStateDir(): string {
  const { OPENCLAW_STATE_DIR, OPENCLAW_HOME, OPENCLAW_PROFILE } = process.env;
  const profile = OPENCLAW_PROFILE && OPENCLAW_PROFILE !== "default" ? `-${OPENCLAW_PROFILE}` : "";
  const outer = OPENCLAW_STATE_DIR || join(OPENCLAW_HOME || homedir(), `.openclaw${profile}`);
  return resolve(expandHome(outer), "acpx");
}
