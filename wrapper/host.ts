/** The wrapper's end of the channel. */
import { readSync, renameSync, writeFileSync, writeSync } from "node:fs";
import { closeOnExec, stateOf } from "../platform/descriptors.ts";
import {
  CHANNEL_VARIABLE,
  USUAL_CHANNEL_FD,
  type ChannelRequest,
  type HostOrder,
  type SignalledNote,
  type WrapperReport,
} from "./channel.ts";

const ORDER_BYTES = 65_536;

/** Whether the descriptors beyond stdio are some host's, and not meant for the command. */
export const isUnderHost = CHANNEL_VARIABLE in process.env;
/** Undefined unless this wrapper's own parent opened a channel. */
export const request = takeRequest();
export const channelFd = request?.channelFd ?? USUAL_CHANNEL_FD;

const orders: HostOrder = {};

export function report(message: WrapperReport): void {
  // The host may be gone, and the teardown matters all the more.
  if (request) attempt(() => writeSync(channelFd, `${JSON.stringify(message)}\n`));
}

export function isHostGone(): boolean {
  return !!request && !stateOf(channelFd).hasWriter;
}

/** All that the host has ordered so far. */
export function readOrders(): HostOrder {
  return request && stateOf(channelFd).isReadable ? waitForOrders() : orders;
}

/** It blocks, but only until the host has written or died. */
export function waitForOrders(): HostOrder {
  attempt(() => {
    const bytes = Buffer.alloc(ORDER_BYTES);
    const lines = bytes.toString("utf8", 0, readSync(channelFd, bytes)).match(/.+/g) ?? [];
    for (const line of lines) Object.assign(orders, JSON.parse(line));
  });
  return orders;
}

/** Waits for what the host has yet to say before the command may start. Gives the command's cgroup, if it has one. */
export function waitForStart(): string | undefined {
  if (request?.isStandby) Object.assign(request, waitForOrders().request ?? process.exit(0));
  if (channelFd !== USUAL_CHANNEL_FD)
    [channelFd, ...(request?.heldOutput ?? [])].forEach(closeOnExec);
  return request?.awaitsCgroup ? waitForOrders().cgroup : undefined;
}

export function storeNote(note: SignalledNote): void {
  const path = request?.notePath;
  if (path === undefined) return;
  attempt(() => {
    const draft = `${path}.${process.pid}`;
    writeFileSync(draft, JSON.stringify({ version: 1, ...note }), { mode: 0o600 });
    renameSync(draft, path);
  });
}

function takeRequest(): ChannelRequest | undefined {
  const text = process.env[CHANNEL_VARIABLE];
  if (text === undefined) return undefined;
  Reflect.deleteProperty(process.env, CHANNEL_VARIABLE);
  const parsed = attempt(() => JSON.parse(text) as ChannelRequest | null);
  return parsed?.hostPid === process.ppid ? parsed : undefined;
}

function attempt<T>(step: () => T): T | undefined {
  try {
    return step();
  } catch {
    return undefined;
  }
}
