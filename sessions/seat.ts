import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { whichCommand } from "which-command";
import { AgentTrees, startAgent, type Agent, type Purpose } from "../acpx/index.ts";
import type { Conversation } from "../conversations/index.ts";
import { explainErrno, isFolder, unlessAborted, type TreeRequest } from "../leases/internal.ts";
import type { Capacity, Occupant } from "./capacity.ts";
import { usesCpu } from "./cpu.ts";
import { IdleClock } from "./idle.ts";
import { assertNoOtherHost, stopEarlierAgents, type Hosting } from "./predecessors.ts";

const CANNOT_RESUME =
  "its agent cannot load or resume a session, so it is never released for being idle or " +
  "evicted. Close the session to end it.";

export type SeatServices = Hosting & { capacity: Capacity };

/** The record changed while a launch was waiting, so the call has to be decided again. */
export class OutdatedError extends Error {}

/** `call` ends the waits before a lease is stored. After that, only `launch` ends the launch. */
export type Signals = { call: AbortSignal; launch: AbortSignal };

/** A session's place for one agent: it is taken by a launch, and is free once that agent has gone. */
export class Seat implements Occupant {
  #trees: AgentTrees | undefined;
  #agent: Agent | undefined;
  /** Set while the agent is idle, on a clock that never jumps. */
  #pausedAt: number | undefined;
  #wasRefusedRelease = false;
  readonly #idleClock = new IdleClock();
  readonly #services: SeatServices;
  readonly #conversation: Conversation;
  readonly #onChange: () => void;

  constructor(services: SeatServices, conversation: Conversation, onChange: () => void) {
    this.#services = services;
    this.#conversation = conversation;
    this.#onChange = onChange;
  }

  /** From the storing of a lease until its agent has gone. */
  get trees(): AgentTrees | undefined {
    return this.#trees;
  }

  /** The ready agent, while it can take a call. */
  get agent(): Agent | undefined {
    return this.#agent?.isUsable ? this.#agent : undefined;
  }

  get isLeaving(): boolean {
    return !!this.#trees?.own.isEnding && !this.#trees.hasEnded;
  }

  get idleSince(): number {
    return Math.max(this.#pausedAt ?? 0, this.#agent?.activity.heardAt ?? 0);
  }

  /** An agent that cannot resume would lose its conversation. The host is told of that once. */
  get mayBeReleased(): boolean {
    const agent = this.#pausedAt === undefined ? undefined : this.agent;
    if (agent?.canResume === false && !this.#wasRefusedRelease) {
      this.#wasRefusedRelease = true;
      const { subject } = agent.trees.own.target;
      this.#services.host.state.emit({ ...subject, type: "refused", reason: CANNOT_RESUME });
    }
    return !!agent?.canResume;
  }

  /** Ends an idle agent, and leaves its conversation. */
  release(cause: "idle" | "evicted"): void {
    if (this.mayBeReleased) void this.#trees?.stop({ cause });
  }

  usesCpu(watchMs?: number): Promise<boolean> {
    return usesCpu(this.#services.host, this.#trees?.all ?? [], watchMs);
  }

  /** Waits until no agent, of this host or another, works on the conversation. */
  async vacate({ call, launch }: Signals): Promise<void> {
    const signal = AbortSignal.any([call, launch]);
    await unlessAborted(this.#trees?.ended, signal);
    await this.disconnect();
    await assertNoOtherHost(this.#services.host, this.#conversation, signal);
    await stopEarlierAgents(this.#services, this.#conversation);
    this.#onChange();
    if (this.#trees) throw new Error("The session's last agent is still running. Try again later.");
  }

  /** The seat must be vacant. `isOutdated` reads the record again, once the lease keeps other hosts out. */
  async launch<T>(
    purpose: Purpose<T>,
    { call, launch }: Signals,
    isOutdated: () => Promise<boolean>,
  ): Promise<{ agent: Agent; opened: T }> {
    const { host, acpx, capacity } = this.#services;
    call.throwIfAborted();
    const started = await startAgent(acpx, {
      ...{ ...purpose, key: this.#conversation.key, signal: launch },
      takeLease: async (request) => {
        if (capacity.isFull) await assertStartable(request);
        await capacity.admit(this, AbortSignal.any([call, launch]));
        this.#trees = new AgentTrees(host, await host.open(request), this.#onChange);
        this.#noteBusy(true);
        return this.#trees;
      },
      checkLease: async ({ own }) => {
        // Of two hosts that launch at once, at least one sees the other's lease by now.
        await assertNoOtherHost(host, this.#conversation, launch, own.lease);
        if (await isOutdated()) throw new OutdatedError("its record changed while it waited.");
      },
    }).finally(() => this.#trees ?? capacity.free(this));
    this.#agent = started.agent;
    return started;
  }

  /** Called whenever the agent may have become busy, idle or gone, or a limit has changed. */
  refresh(hasCall: boolean): void {
    const { capacity, settings } = this.#services;
    if (this.#trees?.isGone) {
      this.#trees = undefined;
      capacity.free(this);
    }
    const [{ agent }, { idleTimeoutMs }] = [this, settings];
    const workingForMs = agent?.activity.workingForMs(idleTimeoutMs) ?? 0;
    const isIdle = !!agent && !hasCall && workingForMs === 0 && !agent.trees.hasRunningTerminal;
    if (agent && isIdle !== (this.#pausedAt !== undefined)) this.#noteBusy(!isIdle);
    this.#pausedAt = isIdle ? (this.#pausedAt ?? performance.now()) : undefined;

    if (isIdle && idleTimeoutMs) this.#idleClock.countDown(this, this.idleSince, idleTimeoutMs);
    else this.#idleClock.wakeIn(workingForMs || Infinity, this.#onChange);
    capacity.balance();
  }

  /** Lets ACPX store what it still holds for an agent that has ended. */
  async disconnect(): Promise<void> {
    const agent = this.#agent;
    await agent?.disconnect();
    if (this.#agent === agent) this.#agent = undefined;
    this.#wasRefusedRelease = false;
  }

  /** For `ps`, which runs in another process. */
  #noteBusy(busy: boolean): void {
    const activity = { busy, [busy ? "busySince" : "idleSince"]: Date.now() };
    if (this.#trees)
      this.#services.host.state.notes.write(this.#trees.own.lease.leaseId, "activity", activity);
  }
}

/** What can be known of a launch before another agent is ended for its sake. */
export async function assertStartable({
  command,
  cwd = "",
  env,
}: Omit<TreeRequest, "key">): Promise<void> {
  const [program] = command;
  if (isFolder(cwd) && (await whichCommand(program, { cwd, path: env.PATH }))) return;
  throw explainErrno(existsSync(resolve(cwd, program)) ? "EACCES" : "ENOENT", { command, cwd });
}
