/**
 * The private line between a wrapper and the host that started it. It is asked for through the
 * environment.
 */
import type { ExitStatus } from "../platform/types.ts";

export const CHANNEL_VARIABLE = "ACPX_WRAPPER_CHANNEL";
export const CHANNEL_FD = 3;

/** The variable's value, as JSON. */
export type ChannelRequest = {
  /** Only this process's own child obeys, since a script in between passes the variable on. */
  hostPid: number;
  /** The command's exit ends nothing: what it left runs on until the tree is stopped or empty. */
  linger?: boolean;
  /** For the command and all that it starts. The wrapper keeps the host's. */
  oomScoreAdj?: number;
};

/** What the wrapper writes, as one line of JSON each. */
export type WrapperReport =
  | { type: "started"; adapterPid: number; processGroupId?: number }
  /** The command could not be started. `code` is an errno's name, `problem` the wrapper's own. */
  | { type: "failed"; code?: string; problem?: string }
  | { type: "exited"; status: ExitStatus }
  /** The tree is about to get its one polite signal. */
  | { type: "stopping" }
  /** The teardown is over. `survivors` outlasted it, and were not spared. Never empty if any did. */
  | { type: "done"; survivors: number[] };
