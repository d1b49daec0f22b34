/**
 * The private line between a wrapper and the host that started it. It is asked for through the
 * environment.
 */
import type { Cost, ExitStatus, Limits } from "../platform/types.ts";
import type { Whereabouts } from "./keep/index.ts";

export const CHANNEL_VARIABLE = "ACPX_WRAPPER_CHANNEL";
/** The channel follows the command's own descriptors, so this is its number unless there are more than stdio. */
export const USUAL_CHANNEL_FD = 3;

/** The ladder's two waits: from the end of input to SIGTERM, and from there to SIGKILL. */
export type GracePeriods = { eofGraceMs: number; graceMs: number };

/** The variable's value, as JSON. */
export type ChannelRequest = {
  /** Only this process's own child obeys, since a script in between passes the variable on. */
  hostPid: number;
  channelFd?: number;
  /** The command's descriptors beyond stdio. */
  descriptors?: number[];
  /**
   * Set if the command is to stay in the host's group, and so keep its terminal. The wrapper then
   * passes the keyboard's signals on, and they end nothing.
   */
  hostSession?: number;
  /** The signals that the command is to inherit as ignored. */
  ignoredSignals?: number[];
  /** The command's exit ends nothing: what it left runs on until the tree is stopped or empty. */
  linger?: boolean;
  /** For the command and all that it starts. The wrapper keeps the host's. */
  oomScoreAdj?: number;
  /** For a Windows Job. */
  limits?: Limits;
  /** The rest of the request comes as the host's first order. With no such order, nothing is started. */
  isStandby?: boolean;
  /** The command is not started until the host's first order, which names a cgroup if it got one. */
  awaitsCgroup?: boolean;
  /** As `--eof-grace-ms`, except that the host alone says when the end of input ends the tree. */
  eofGraceMs?: number;
  /** The host's own, which say where the user's copies of shared programs are. */
  user?: Whereabouts;
  /** The variables of `user` that may name a private home or socket which the host was given. */
  doubted?: string[];
  /** The host's own ends of the command's output. Held open, they keep SIGPIPE from a tree whose host has died. */
  heldOutput?: number[];
  /** Where to store a `SignalledNote`, which outlasts a host that could not hear of it. */
  notePath?: string;
};

/** What the host may write, as one line of JSON each: a cgroup, a standby's request, or the periods of one stop. */
export type HostOrder = Partial<GracePeriods> & { cgroup?: string; request?: ChannelRequest };

/** The first processes that a wrapper signalled, for the history of a tree whose host has died. */
export type SignalledNote = {
  processes: { pid: number; parentPid: number; name: string }[];
  /** Added at the end, if the host has died. */
  cost?: Cost;
};

/** What the wrapper writes, as one line of JSON each. */
export type WrapperReport =
  | {
      type: "started";
      adapterPid: number;
      processGroupId?: number;
      fallbackReason?: string;
      isInCgroup?: boolean;
    }
  /** The command could not be started. `code` is an errno's name, `problem` the wrapper's own. */
  | { type: "failed"; code?: string; problem?: string }
  | { type: "exited"; status: ExitStatus; peakBytes?: number }
  /** A command in its host's group has been stopped, as by Ctrl-Z. */
  | { type: "paused" }
  /** The wrapper itself has had a signal to end. */
  | { type: "told" }
  /** The tree is about to get its one polite signal. */
  | { type: "stopping" }
  /** The teardown is over. `survivors` outlasted it, and were not spared. Never empty if any did. */
  | { type: "done"; survivors: number[]; cost?: Cost }
  /** The kernel says that nothing at all is left, kept or not. */
  | { type: "empty" };
