/** What the wrapper and its controller must agree on. */
import type { Command } from "../platform/types.ts";

export const WRAPPER_NAME = "acpx-wrapper";
export const LEASE_VARIABLE = "OPENCLAW_ACPX_LEASE_ID";
export const GATEWAY_VARIABLE = "OPENCLAW_GATEWAY_INSTANCE_ID";
export const KEEP_VARIABLE = "ACPX_LIFECYCLE_KEEP";

/** Has the binary stand in for Node, and run the watchdog's script. It is not for users. */
export const REAP_FLAG = "--run-reaper";

export const DEFAULT_GRACE_MS = 1000;
export const DEFAULT_KEEP: readonly string[] = ["tmux", "screen", "zellij"];
/** How long SIGKILL is repeated before what remains is reported as beyond reach. */
export const KILL_LIMIT_MS = 2000;

export type WrapperSettings = {
  graceMs: number;
  /** The time from the end of input to SIGTERM. Without it, a hang-up of stdin ends nothing. */
  eofGraceMs?: number;
  /** Executables to spare, on top of the default ones. */
  keep: readonly string[];
  /** Whether to spare the programs that the user shares. */
  keepShared: boolean;
  parentPid?: number;
  handshake: boolean;
  command: Command;
};

export function wrapperArguments(settings: WrapperSettings): string[] {
  return [
    `--grace-ms=${settings.graceMs}`,
    ...(settings.eofGraceMs === undefined ? [] : [`--eof-grace-ms=${settings.eofGraceMs}`]),
    ...settings.keep.map((name) => `--keep=${name}`),
    ...(settings.keepShared ? [] : ["--no-keep-shared"]),
    ...(settings.parentPid === undefined ? [] : [`--parent-pid=${settings.parentPid}`]),
    ...(settings.handshake ? [] : ["--no-handshake"]),
    "--",
    ...settings.command,
  ];
}

export type Handshake = {
  version: 1;
  leaseId?: string;
  gatewayInstanceId?: string;
  rootPid: number;
  adapterPid: number;
  processGroupId?: number;
};

/** An ACP extension notification, which any other client ignores. */
export const HANDSHAKE_PREFIX = '{"jsonrpc":"2.0","method":"_acpx/wrapper_ready",';

export function handshakeLine(handshake: Handshake): string {
  return `${HANDSHAKE_PREFIX}"params":${JSON.stringify(handshake)}}\n`;
}

/** The number that a lease's processes inherit: FNV-1a over both ids, cut to 62 bits with the top one set. */
export function markOf(ids: { leaseId: string; gatewayInstanceId: string }): string {
  let hash = 0xcbf29ce484222325n;
  for (const byte of Buffer.from(`${ids.gatewayInstanceId}/${ids.leaseId}`)) {
    hash = BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n);
  }
  return String((hash >> 3n) | (1n << 61n));
}
