import type { ChildProcess, StdioOptions } from "node:child_process";
import type { Command, Limits } from "../../platform/types.ts";
import { CHANNEL_VARIABLE, type ChannelRequest, type GracePeriods } from "../../wrapper/channel.ts";
import {
  GATEWAY_VARIABLE,
  KEEP_VARIABLE,
  LEASE_VARIABLE,
  wrapperArguments,
} from "../../wrapper/protocol.ts";
import type { LeaseSettings } from "../options.ts";
import type { AcpxProcessLease } from "../store/lease.ts";
import type { Notes } from "../store/notes.ts";
import type { Hide } from "./secrets.ts";

/** An entry for each of a command's descriptors, as `child_process` takes them. There are at least three. */
export type Stdio = Exclude<StdioOptions, string>;

/** What to start under a lease. */
export type TreeRequest = {
  key: string;
  command: Command;
  cwd?: string;
  env: NodeJS.ProcessEnv;
  /** Such a command gets no stdin. A terminal's background jobs outlive it, until it is stopped. */
  role?: AcpxProcessLease["role"];
  /** Default: three pipes, but none for the stdin of a command that has a role. */
  stdio?: Stdio;
  /** What the command leaves runs on after its exit, until the tree is stopped. */
  linger?: boolean;
  /** The command stays in this process's group, and so keeps its terminal. */
  isInHostsGroup?: boolean;
  ignoredSignals?: number[];
  /** This process has its variables from its caller, as a lone wrapper has, so they may not be the user's. */
  isForCaller?: boolean;
  /** A wrapper that is already starting, and may turn out to be the one that is needed. */
  standby?: {
    leaseId: string;
    take(plan: SpawnPlan, request: ChannelRequest): ChildProcess | undefined;
  };
  /** The folder that `ps` shows for the tree. */
  shownCwd?: string;
  /** These take the place of the host's. */
  limits?: Limits;
  periods?: Partial<GracePeriods>;
  /** The lease whose memory cap it shares. */
  partOf?: string;
  /**
   * Set for a command that speaks JSON-RPC until it is stopped. Its wrapper reports on stdout, and
   * it has started only once its host has confirmed that.
   */
  isService?: boolean;
  /** For a command that is given secrets in some other way too. */
  hide?: Hide;
  /** How long the wrapper may take to say that the command has started. */
  timeoutMs?: number;
};

/** How its wrapper is started. */
export type SpawnPlan = Pick<TreeRequest, "command" | "cwd" | "env" | "standby"> & {
  channel: ChannelRequest;
  stdio: Stdio;
};

export function wrapCommand(
  wrapper: Command,
  { command, isService = false, periods }: Omit<TreeRequest, "key">,
  { graceMs, keep, keepShared }: Pick<LeaseSettings, "graceMs" | "keep" | "keepShared">,
): Command {
  const settings = {
    graceMs: periods?.graceMs ?? graceMs,
    keep,
    keepShared,
    parentPid: process.pid,
    handshake: isService,
    command,
  };
  return [...wrapper, ...wrapperArguments(settings)];
}

export function channelRequest(
  { leaseId, role, oomScoreAdj, cgroup, user, doubted, hostSession }: AcpxProcessLease,
  { linger, limits, periods, ignoredSignals }: TreeRequest,
  { eofGraceMs, maxMemoryBytes, maxProcesses }: LeaseSettings,
  notes: Notes,
): ChannelRequest {
  return {
    hostPid: process.pid,
    linger: linger ?? role === "terminal",
    ...{ hostSession, ignoredSignals, oomScoreAdj },
    limits: { maxMemoryBytes, maxProcesses, ...limits },
    awaitsCgroup: cgroup !== undefined,
    eofGraceMs: role ? 0 : (periods?.eofGraceMs ?? eofGraceMs),
    user,
    doubted,
    notePath: notes.pathOf(leaseId, "signalled"),
  };
}

export function wrapEnvironment(
  { env }: Pick<TreeRequest, "env">,
  { leaseId, gatewayInstanceId }: Pick<AcpxProcessLease, "leaseId" | "gatewayInstanceId">,
): NodeJS.ProcessEnv {
  const ours = {
    [LEASE_VARIABLE]: leaseId,
    [GATEWAY_VARIABLE]: gatewayInstanceId,
    [CHANNEL_VARIABLE]: undefined,
    // A host that was itself started to be kept must not pass that on to every agent.
    ...(KEEP_VARIABLE in process.env && { [KEEP_VARIABLE]: undefined }),
  };
  // Windows would take a name in another case for the same variable.
  const theirs = Object.entries(env).filter(([name]) => !Object.hasOwn(ours, name.toUpperCase()));
  return { ...backEndVariables(), ...Object.fromEntries(theirs), ...ours };
}

/** A host and the processes that work for it have to choose the same back end. */
export function backEndVariables(): NodeJS.ProcessEnv {
  return Object.fromEntries(
    Object.entries(process.env).filter(
      ([name]) => name.startsWith("ACPX_LIFECYCLE_") && name !== KEEP_VARIABLE,
    ),
  );
}
