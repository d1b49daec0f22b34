/** A pid is reused, a birth is not. Births are decimal numbers on a clock of the back end's own. */
export type ProcessIdentity = { pid: number; birth: string };

/** A process that is running. Zombies are not. */
export type LiveProcess = ProcessIdentity & {
  parentPid: number;
  /** The back end has ruled out a stranger with the parent's pid, by other means than births. */
  parentIsProven?: boolean;
  name: string;
  groupId?: number;
  sessionId?: number;
  stopped?: boolean;
  /** On its way out, so its details may already be blank. */
  exiting?: boolean;
  /** Known only as its parent's child, whose birth it goes by. */
  hidden?: boolean;
  /** launchd started it for someone else, as `open` has it do, so its environment proves no descent. */
  startedBySystem?: boolean;
  details?: ProcessDetails;
};

/** A field is absent where the OS does not show it. Never store or print `argv` or `environment`. */
export type ProcessDetails = {
  executable?: string;
  argv?: readonly string[];
  /** `NAME=value` entries. */
  environment?: readonly string[];
  /** A number that every descendant inherits, whatever it does to its environment. */
  mark?: string;
  /** Whether it carries the limit with which a daemon asks to be kept, inherited in the same way. */
  hasKeepLimit?: boolean;
};
