import { accessSync, constants, existsSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import type { LifecycleOptions } from "../controller/index.ts";
import { expandHome, statePath } from "../leases/internal.ts";
import { errorCode } from "../platform/errors.ts";
import { UsageError } from "./exit.ts";
import { warnOfProblem } from "./print.ts";

export type CommonOptions = { stateDir?: string; json?: boolean };

/** Where the commands are offered. */
export type Caller = {
  /** What is typed before a command's name. */
  command: string;
  /** Reads the configuration of the host that they belong to, if there is one. */
  readHostOptions?: () => LifecycleOptions;
  /** Resolves to a test of whether that host still counts on a session that is closed. */
  loadIsInUse?: () => Promise<(sessionKey: string) => boolean>;
};

export function findState(options: CommonOptions, caller: Caller): LifecycleOptions {
  const configured = options.stateDir === undefined ? caller.readHostOptions?.() : undefined;
  return { ...(configured ?? { stateDir: findStateDir(options) }), onEvent: warnOfProblem };
}

export function findExistingState(options: CommonOptions, caller: Caller): LifecycleOptions {
  const state = findState(options, caller);
  try {
    accessSync(state.stateDir, constants.R_OK | constants.X_OK);
    return state;
  } catch (cause) {
    const message =
      errorCode(cause) === "ENOENT"
        ? `There is no state directory at ${state.stateDir}. Name yours with --state-dir.`
        : `Cannot read ${state.stateDir} (${errorCode(cause)}). Run this as the Gateway's user.`;
    throw new Error(message, { cause });
  }
}

/** Takes the controller's state directory, or that of the Gateway around it. */
export function findStateDir({ stateDir: typed }: CommonOptions): string {
  if (typed === undefined) return resolve(expandHome(gatewayStateDir()), "acpx");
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

function gatewayStateDir(): string {
  const { OPENCLAW_STATE_DIR, OPENCLAW_HOME, OPENCLAW_PROFILE } = process.env;
  const profile = OPENCLAW_PROFILE && OPENCLAW_PROFILE !== "default" ? `-${OPENCLAW_PROFILE}` : "";
  return OPENCLAW_STATE_DIR || join(OPENCLAW_HOME || homedir(), `.openclaw${profile}`);
}
