import { startAgent, type Agent, type AgentTrees, type Purpose } from "../acpx/index.ts";
import type { Conversation } from "../conversations/index.ts";
import { assertStartable, unlessAborted, type TreeRequest } from "../leases/internal.ts";
import type { Call } from "./call.ts";
import type { Capacity } from "./capacity.ts";
import { IdleWatch } from "./idle.ts";
import { assertNoOtherHost, stopEarlierAgents, type Hosting } from "./predecessors.ts";

class OutdatedError extends Error {}

export type SeatServices = Hosting & { capacity: Capacity };

/** A session's place for one agent: it is taken by a launch, and is free once that agent has gone. */
export class Seat {
  readonly services: SeatServices;
  readonly conversation: Conversation;
  #trees: AgentTrees | undefined;
  #takenFor: Call | undefined;
  #ready: { agent: Agent; idle: IdleWatch } | undefined;
  readonly #onChange: () => void;

  constructor(services: SeatServices, conversation: Conversation, onChange: () => void) {
    this.services = services;
    this.conversation = conversation;
    this.#onChange = onChange;
  }

  /** From the storing of a lease until its agent has gone. */
  get trees(): AgentTrees | undefined {
    return this.#trees;
  }

  /** The call that the latest launch was for. */
  get takenFor(): Call | undefined {
    return this.#takenFor;
  }

  /** The ready agent, while it can take a call. */
  get agent(): Agent | undefined {
    return this.#ready?.agent.connection.isUp ? this.#ready.agent : undefined;
  }

  get idle(): IdleWatch | undefined {
    return this.#ready?.idle;
  }

  get isLeaving(): boolean {
    return !!this.#trees?.own.isEnding && !this.#trees.hasEnded;
  }

  /** Waits until no agent, of this host or another, works on the conversation. */
  async vacate(call: Call): Promise<void> {
    const signal = AbortSignal.any([call.signal, call.launch.signal]);
    await unlessAborted(this.#trees?.ended, signal);
    await this.disconnect();
    await assertNoOtherHost(this.services.host, this.conversation, signal);
    await stopEarlierAgents(this.services, this.conversation);
    this.#onChange();
    if (this.#trees) throw new Error("The session's last agent is still running. Try again later.");
  }

  /** The seat must be vacant. `isOutdated` reads the record again, once the lease keeps other hosts out. */
  async launch(call: Call, purpose: Purpose, isOutdated: () => Promise<boolean>): Promise<Agent> {
    const { host, acpx, capacity } = this.services;
    const { signal } = call.launch;
    const admit = async (request: TreeRequest): Promise<void> => {
      if (capacity.isFull) await assertStartable(request, request.env);
      await capacity.admit(this, AbortSignal.any([call.signal, signal]));
    };
    const checkLease = async (trees: AgentTrees): Promise<void> => {
      this.#trees = trees;
      trees.note.noteBusy(true);
      // Of two hosts that launch at once, at least one sees the other's lease by now.
      await assertNoOtherHost(host, this.conversation, signal, trees.own.lease);
      if (await isOutdated()) throw new OutdatedError("its record changed while it waited.");
    };
    call.signal.throwIfAborted();
    this.#takenFor = call;
    const { key } = this.conversation;
    const plan = { ...purpose, key, admit, checkLease, onChange: this.#onChange };
    const agent = await startAgent(acpx, plan, signal).finally(() => {
      if (!this.#trees) capacity.free(this);
    });
    this.#ready = { agent, idle: new IdleWatch(host, agent) };
    return agent;
  }

  /** Called whenever the agent may have become busy, idle or gone, or a limit has changed. */
  refresh(hasCall: boolean): void {
    const { capacity, settings } = this.services;
    if (this.#trees?.isGone) {
      this.#trees = undefined;
      capacity.free(this);
    }
    this.idle?.refresh(hasCall, settings.idleTimeoutMs);
    capacity.balance();
  }

  /** Lets ACPX store what it still holds for an agent that has ended. */
  async disconnect(): Promise<void> {
    const ready = this.#ready;
    await ready?.agent.connection.close();
    if (this.#ready === ready) this.#ready = undefined;
  }
}

/** Decides a call again whenever its record has changed while its launch was waiting. */
export function retryIfOutdated<T>(attempt: () => Promise<T>): Promise<T> {
  return attempt().catch((error: unknown) => {
    if (error instanceof OutdatedError) return retryIfOutdated(attempt);
    throw error;
  });
}
