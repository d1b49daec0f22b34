/** The wrapper's end of the channel. */
import { writeSync } from "node:fs";
import {
  CHANNEL_FD,
  CHANNEL_VARIABLE,
  type ChannelRequest,
  type WrapperReport,
} from "./channel.ts";

/** Undefined unless this wrapper's own parent opened a channel. */
export const request = takeRequest();

export function report(message: WrapperReport): void {
  if (!request) return;
  try {
    writeSync(CHANNEL_FD, `${JSON.stringify(message)}\n`);
  } catch {
    // The host is gone, and the teardown matters all the more.
  }
}

function takeRequest(): ChannelRequest | undefined {
  const text = process.env[CHANNEL_VARIABLE];
  if (text === undefined) return undefined;
  Reflect.deleteProperty(process.env, CHANNEL_VARIABLE);
  try {
    const parsed = JSON.parse(text) as ChannelRequest;
    return parsed.hostPid === process.ppid ? parsed : undefined;
  } catch {
    return undefined;
  }
}
