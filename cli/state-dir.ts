import { accessSync, constants, existsSync } from "node:fs";
import type { LifecycleOptions } from "../controller/index.ts";
import { execStateDir } from "../exec/begin.ts";
import type { OutsideOptions } from "../operator/index.ts";
import { errorCode } from "../platform/errors.ts";
import { gatewayStateDir, readStateDir } from "./places.ts";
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
  return assertReadable(findState(options, caller));
}

function assertReadable(state: LifecycleOptions): LifecycleOptions {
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

/** With no `--state-dir`, the commands that `exec` has run are found too, even where there is no Gateway. */
export function findAllState(options: CommonOptions, caller: Caller): OutsideOptions {
  const ofExec = execStateDir();
  if (options.stateDir !== undefined || !existsSync(ofExec))
    return findExistingState(options, caller);
  const state = findState(options, caller);
  if (!existsSync(state.stateDir)) return findExistingState({ stateDir: ofExec }, caller);
  return { ...assertReadable(state), otherStateDirs: [ofExec] };
}

export function findStateDir({ stateDir }: CommonOptions): string {
  return stateDir === undefined ? gatewayStateDir() : readStateDir(stateDir);
}
