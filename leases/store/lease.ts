import { hash } from "node:crypto";
import * as z from "zod";
import type { ProcessIdentity, Realm } from "../../platform/types.ts";
import { endingSchema, type Ending } from "./ending.ts";

export type LeaseState = "open" | "closing" | "closed" | "lost";

export type AcpxProcessLease = {
  leaseId: string;
  gatewayInstanceId: string;
  sessionKey: string;
  wrapperRoot: string;
  wrapperPath: string;
  /** The wrapper, or 0 until it has been spawned. */
  rootPid: number;
  /** The adapter's group. The wrapper is outside it. */
  processGroupId?: number;
  commandHash: string;
  startedAt: number;
  state: LeaseState;
  realm?: Realm;
  /** The process that opened the lease. */
  host?: ProcessIdentity;
  /** The thread that opened it, where that is a worker, which can end before its process does. */
  hostThread?: ProcessIdentity;
  /** The controller or supervisor that opened it. A process can have several. */
  controllerId?: string;
  /** When that one shut down, if it could not finish the lease. Any other may then reap it. */
  abandonedAt?: number;
  /** Absent for an agent, and for a supervisor's command. */
  role?: "terminal" | "probe";
  rootBirth?: string;
  /** Set if the command shares its host's session and group, as it does in a terminal. */
  hostSession?: number;
  /** Where a supervisor's command was started. An agent's folder is in its session's record. */
  cwd?: string;
  /** The waits of this tree, if they are not its host's. */
  periods?: { eofGraceMs?: number; graceMs?: number };
  adapterPid?: number;
  /** Executables to spare, on top of the default ones. */
  keep?: string[];
  /** Stored only if it is false. */
  keepShared?: boolean;
  /** The variables of the tmux, screen or zellij that the command was started in. */
  multiplexers?: string[];
  /** The host's `HOME`, `DISPLAY` and the like, which say where the user's shared programs are. */
  user?: Record<string, string>;
  /** The variables of `user` that may name a private home or socket which the host was given. */
  doubted?: string[];
  /** What its processes were given, and those that are spared give up. */
  oomScoreAdj?: number;
  /** The folder of the cgroup that holds it to its limits. A terminal has its agent's. */
  cgroup?: string;
  endedAt?: number;
  /** Absent until the lease is finished, and on some old ones. */
  ending?: Ending;
  /** The first few processes that were left running on purpose. */
  spared?: { pid: number; name: string }[];
  /** What its clean-up stopped, besides the wrapper and an agent itself: one process of each name. */
  stopped?: { pid: number; name: string }[];
};

const birth = z.string().regex(/^\d{1,30}$/);
export const identitySchema = z.object({ pid: z.int32().positive(), birth });
const processes = z.array(z.object({ pid: z.int32(), name: z.string() }));
const signallablePid = z.int32().min(2);

export const leaseSchema = z.object({
  leaseId: z.string().regex(/^[\w-]+$/),
  gatewayInstanceId: z.string().min(1),
  sessionKey: z.string(),
  wrapperRoot: z.string().min(1),
  wrapperPath: z.string().min(1),
  rootPid: z.union([z.literal(0), signallablePid], "is neither 0 nor a pid above 1"),
  processGroupId: signallablePid.optional(),
  commandHash: z.string(),
  startedAt: z.number(),
  state: z.enum(["open", "closing", "closed", "lost"]),
  realm: z.object({ machine: z.string(), boot: z.string(), namespace: z.string() }).optional(),
  host: identitySchema.optional(),
  hostThread: identitySchema.optional(),
  controllerId: z.string().optional(),
  abandonedAt: z.number().optional(),
  role: z.enum(["terminal", "probe"]).optional(),
  rootBirth: birth.optional(),
  hostSession: z.int32().optional(),
  cwd: z.string().optional(),
  periods: z.object({ eofGraceMs: z.int32(), graceMs: z.int32() }).partial().optional(),
  adapterPid: signallablePid.optional(),
  keep: z.array(z.string()).optional(),
  keepShared: z.boolean().optional(),
  multiplexers: z.array(z.string()).optional(),
  user: z.record(z.string(), z.string()).optional(),
  doubted: z.array(z.string()).optional(),
  oomScoreAdj: z.number().optional(),
  cgroup: z.string().optional(),
  endedAt: z.number().optional(),
  ending: endingSchema.optional(),
  spared: processes.optional(),
  stopped: processes.optional(),
}) satisfies z.ZodType<AcpxProcessLease>;

/** What a clean-up has just learnt about a lease's tree. */
export type Finding = "alive" | "stopped" | "gone";

const NEXT_STATE: Record<LeaseState, Record<Finding, LeaseState>> = {
  open: { alive: "closing", stopped: "closed", gone: "lost" },
  closing: { alive: "closing", stopped: "closed", gone: "lost" },
  closed: { alive: "closed", stopped: "closed", gone: "closed" },
  lost: { alive: "lost", stopped: "lost", gone: "lost" },
};

export function advance(lease: AcpxProcessLease, finding: Finding): AcpxProcessLease {
  const next = { ...lease, state: NEXT_STATE[lease.state][finding] };
  return isFinished(next) ? { endedAt: Date.now(), ...next } : next;
}

export function isFinished({ state }: AcpxProcessLease): boolean {
  return state === "closed" || state === "lost";
}

export function endOf({ endedAt, startedAt }: AcpxProcessLease): number {
  return endedAt ?? startedAt;
}

/**
 * Over the words as `ps` shows them, so no quoting is involved. Each `ps` has its own way to show a
 * line break or another unusual character, so a command that has one is hashed without them.
 */
export function hashCommand(argv: readonly string[]): string {
  const line = argv.join(" ");
  return hash("sha256", /[^ -~]| $/.test(line) ? lettersOf(line) : line);
}

export function matchesHash(shownArgv: readonly string[], commandHash: string): boolean {
  const line = shownArgv.join(" ");
  return [line, lettersOf(line)].some((text) => hash("sha256", text) === commandHash);
}

/** Linux shows an unusual character as a space or a `?`, and the BSDs as `\012` or `^A`. */
function lettersOf(line: string): string {
  return line.replace(/\\\d{3}|\^[@-_]|\W/g, "");
}
