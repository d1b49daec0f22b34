/**
 * A wrapper that is started before its host has loaded, on a guess at how the host would start it. It
 * starts no command until it is taken, so a wrong guess costs only time. This file loads little.
 */
import { spawn, type ChildProcess } from "node:child_process";
import type { Duplex } from "node:stream";
import { CHANNEL_VARIABLE, type ChannelRequest } from "../wrapper/channel.ts";
import { DEFAULT_GRACE_MS } from "../wrapper/protocol.ts";
import {
  wrapCommand,
  wrapEnvironment,
  type SpawnPlan,
  type Stdio,
  type TreeRequest,
} from "./start/request.ts";

export type Guess = { leaseId: string; gatewayInstanceId: string; wrapperPath: string };

/** For a command that stays in its host's group, and has no pipes to that host. */
export class Standby {
  readonly leaseId: string;
  readonly #launch: string;
  readonly #child: ChildProcess;
  readonly #channel: Duplex | undefined;

  constructor(guess: Guess, request: Pick<TreeRequest, "command" | "env"> & { stdio: Stdio }) {
    const settings = { graceMs: DEFAULT_GRACE_MS, keep: [], keepShared: true };
    const command = wrapCommand([guess.wrapperPath], request, settings);
    const env = wrapEnvironment(request, guess);
    const channelFd = request.stdio.length;
    const channel: ChannelRequest = {
      hostPid: process.pid,
      channelFd,
      hostSession: 0,
      isStandby: true,
    };
    this.leaseId = guess.leaseId;
    this.#launch = JSON.stringify([command, env]);
    this.#child = spawn(command[0], command.slice(1), {
      env: { ...env, [CHANNEL_VARIABLE]: JSON.stringify(channel) },
      stdio: [...request.stdio, "pipe"],
    }).on("error", () => undefined);
    this.#channel =
      this.#child.pid === undefined ? undefined : (this.#child.stdio[channelFd] as Duplex);
    this.#channel?.on("error", () => undefined);
  }

  /** Hands over the waiting wrapper if the plan would start the same one, and otherwise dismisses it. */
  take({ command, env }: SpawnPlan, request: ChannelRequest): ChildProcess | undefined {
    const isAsPlanned = this.#launch === JSON.stringify([command, env]) && !request.awaitsCgroup;
    if (!isAsPlanned || !this.#channel?.writable) {
      this.dismiss();
      return undefined;
    }
    this.#channel.write(`${JSON.stringify({ request })}\n`);
    return this.#child;
  }

  dismiss(): void {
    this.#channel?.destroy();
  }
}
