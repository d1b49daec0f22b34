/** Every call for a session comes here, and is taken in order. */
import { isDeepStrictEqual } from "node:util";
import { assertMayStart, handleOf, SETTLE_LIMIT_MS, toBegin, toResume } from "../acpx/index.ts";
import type { AcpRuntimeHandle, Agent } from "../acpx/index.ts";
import { namesAny, replacedError } from "../conversations/index.ts";
import type {
  Conversation,
  ConversationName,
  EnsureSessionInput,
  Request,
} from "../conversations/index.ts";
import { intentOf, Queue, settlesWithin, unlessAborted } from "../leases/internal.ts";
import type { CleanupReport } from "../leases/internal.ts";
import { normalizeSessionOwner, type SessionOwnerFields } from "../visibility/index.ts";
import { Call, CANCEL } from "./call.ts";
import { beginClose, type Close } from "./close.ts";
import { assertNoOtherHost } from "./predecessors.ts";
import { retryIfOutdated, Seat, type SeatServices } from "./seat.ts";

export type SessionServices = SeatServices & {
  /** Many opens in one round of the event loop would stall it. */
  waitToOpen(): Promise<unknown>;
  /** Called once a session has neither a process nor a call. */
  forget(session: Session): void;
};

/** A persistent key, or one one-shot run. It has at most one agent. */
export class Session {
  readonly conversation: Conversation;
  readonly seat: Seat;
  /** The calls that have come and not yet ended, oldest first. */
  readonly #calls = new Set<Call>();
  /** Ensures and closes run here. A turn or a control waits here for them, and then joins `#work`. */
  readonly #lifecycle = new Queue();
  readonly #work = new Queue();
  readonly #services: SessionServices;

  constructor(services: SessionServices, conversation: Conversation) {
    this.#services = services;
    this.conversation = conversation;
    this.seat = new Seat(services, conversation, () => this.refresh());
  }

  /** Whether there is anything for a close to end. Another close does not count. */
  get isOpen(): boolean {
    return !!this.seat.trees || !!this.#find("ensure", "turn", "control");
  }

  get requestedOwners(): SessionOwnerFields[] {
    return [...this.#calls].flatMap(({ terms }) => terms.owner ?? []);
  }

  /** Goes on with the conversation, unless the request names another. A failure changes nothing. */
  ensure(input: EnsureSessionInput): Promise<AcpRuntimeHandle> {
    const { conversation, seat } = this;
    const owner = normalizeSessionOwner({ ...input, key: conversation.key });
    const call = new Call("ensure", { owner });
    const open = async (): Promise<AcpRuntimeHandle> => {
      await this.#services.waitToOpen();
      call.assertActive();
      if (!seat.trees) await assertNoOtherHost(this.#services.host, conversation, call.signal);
      const request = await conversation.examine(input);
      if (request.isMove) await this.#prepareMove(call, request);
      if (request.continues) await conversation.reopen(request, request.continues);
      else await this.#begin(call, request, input);
      if (input.label !== undefined)
        await this.#services.acpx.state.owners.setLabel(conversation.key, input.label);
      return handleOf(await conversation.load(), input.agent, conversation.key);
    };
    return this.#track(call, () => this.#lifecycle.run(() => retryIfOutdated(open)));
  }

  /** Runs a turn or a control after those before it, on an agent that it starts if need be. */
  work<T>(call: Call, name: ConversationName, step: (agent: Agent) => Promise<T>): Promise<T> {
    const { conversation, seat } = this;
    // A call that comes during a close must not undo it.
    if (this.#find("close", "discard")) call.abort(call.kind === "turn" ? CANCEL : closedError());
    const turn = call.kind === "control" ? this.#find("turn") : undefined;
    const begun = Promise.withResolvers<undefined>();

    const perform = async (agentInTurn?: Agent): Promise<T> => {
      call.assertActive();
      if (conversation.statusOf(name) === "replaced") throw replacedError(conversation.key);
      const agent = agentInTurn ?? (await retryIfOutdated(() => this.#findOrResume(call, name)));
      try {
        call.assertActive();
        call.clock.stop();
        begun.resolve(undefined);
        return await step(agent);
      } finally {
        const isUsedUp = conversation.isOneShot && (call.kind === "turn" || call === seat.takenFor);
        if (isUsedUp) await seat.agent?.trees.stop();
      }
    };
    const schedule = async (): Promise<T> => {
      // A control joins a running turn. Outside the queue it must neither stop nor start an agent.
      if (turn) await turn.prompted;
      if (turn && seat.agent?.prompts.isInTurn) return perform(seat.agent);
      return this.#work.run(perform).finally(() => this.refresh());
    };
    return this.#track(call, async () => {
      // `#lifecycle` would wait for a bare promise, so the work's promise is handed over in an array.
      const done = this.#lifecycle.run(() => [schedule()] as const).then(([result]) => result);
      // A call that is aborted in the queue returns at once, and is skipped when its turn comes.
      await unlessAborted(Promise.race([begun.promise, done]), call.signal);
      return done;
    });
  }

  /** Ends the turn, even one that has not yet sent its prompt, and nothing else. */
  cancelTurn(name: ConversationName): void {
    if (this.conversation.statusOf(name) !== "replaced") this.#find("turn")?.abort(CANCEL);
  }

  /** Ends the calls and any launch at once, and then takes its turn to stop the trees. */
  async close(close: Close): Promise<CleanupReport> {
    const { conversation, seat } = this;
    const status = conversation.statusOf(close.name);
    // After a discard, an ensure is making a successor, which the old handle must not reach.
    const isDiscarded = status === "discarded" || this.#find("discard");
    if (status === "replaced" || (isDiscarded && !namesAny(close.name) && this.#find("ensure"))) {
      this.refresh();
      return { trees: [] };
    }
    const finish = beginClose(seat, this.#work, close);
    const launching = seat.trees?.own.isConfirmed === false ? seat.takenFor : undefined;
    seat.takenFor?.launch.abort(closedError());
    for (const call of this.#calls) {
      call.launch.abort(closedError());
      if (call.kind === "turn") call.abort(call === launching ? closedError() : CANCEL);
      if (call.kind === "control") call.abort(closedError());
      if (call.kind === "ensure" && namesAny(close.name)) call.abort(closedError());
    }
    const call = new Call(close.kind === "release" ? "close" : "discard");
    return this.#track(call, () => this.#lifecycle.run(() => finish(call)));
  }

  /** For a shutdown, which stops the trees itself. Resolves once all is stored. */
  async abort(error: Error): Promise<void> {
    for (const call of [...this.#calls, this.seat.takenFor]) call?.abortWithLaunch(error);
    await this.seat.trees?.ended;
    await settlesWithin(this.#work.drained, SETTLE_LIMIT_MS);
    await this.#lifecycle.run(() => this.seat.disconnect());
  }

  /** Called whenever the session may have become busy, idle or unused, or a limit has changed. */
  refresh(): void {
    const { seat } = this;
    const hasCall = [...this.#calls].some(
      (call) => call.kind !== "ensure" || call === seat.takenFor,
    );
    seat.refresh(hasCall || !this.#work.isEmpty);
    // A session with no process and no call holds no memory.
    const isUnused = (): boolean => !seat.trees && this.#calls.size === 0 && this.#work.isEmpty;
    if (!isUnused()) return;
    void this.#lifecycle.run(async () => {
      if (isUnused()) await seat.disconnect();
      if (isUnused()) this.#services.forget(this);
    });
  }

  async #track<T>(call: Call, run: () => Promise<T>): Promise<T> {
    this.#calls.add(call);
    call.startClock();
    this.refresh();
    return run().finally(() => {
      this.#calls.delete(call);
      call.clock.stop();
      call.notePrompted();
      this.refresh();
    });
  }

  /** Stops the present agent only for a launch that can work. */
  async #begin(call: Call, request: Request, given: EnsureSessionInput): Promise<void> {
    const { conversation, seat } = this;
    if (seat.agent) await assertMayStart(this.#services.acpx, request.input);
    await this.#stopAgent(call, "begin another conversation", "another conversation was opened");
    await seat.launch(call, toBegin(conversation, request), async () => {
      const { continues, input } = await conversation.examine(given);
      return !!continues || input.cwd !== request.input.cwd;
    });
    if (!seat.agent) call.launch.signal.throwIfAborted();
  }

  /** The next turn starts the agent in the new folder. */
  async #prepareMove(call: Call, { input }: Request): Promise<void> {
    await assertMayStart(this.#services.acpx, input);
    await this.#stopAgent(call, "move to another folder", "its session moved to another folder");
  }

  async #stopAgent(call: Call, purpose: string, reason: string): Promise<void> {
    call.launch.signal.throwIfAborted();
    if (!this.#work.isEmpty) {
      const message = `Session "${this.conversation.key}" cannot ${purpose} during a turn. Wait for the turn or cancel it, or use another key.`;
      throw Object.assign(new Error(message), { code: "ACP_SESSION_INIT_FAILED" });
    }
    void this.seat.agent?.trees.stop(intentOf("closed", reason));
    await this.seat.vacate(call);
  }

  async #findOrResume(call: Call, name: ConversationName): Promise<Agent> {
    const { conversation, seat } = this;
    await seat.agent?.retireIfUnfit();
    if (seat.agent) return seat.agent;
    const { timeoutMs = 0, replaces } = call.terms;
    // The start-up limit has the better error, so it takes over unless the call's own is shorter.
    if (timeoutMs >= this.#services.settings.startupTimeoutMs) call.clock.stop();
    await seat.vacate(call);
    const stored = await conversation.read(name);
    const purpose = toResume(conversation, structuredClone(stored), replaces);
    return seat.launch(call, purpose, async () => {
      return !isDeepStrictEqual(await conversation.read(name), stored);
    });
  }

  #find(...kinds: Call["kind"][]): Call | undefined {
    return [...this.#calls].find(({ kind }) => kinds.includes(kind));
  }
}

function closedError(): Error {
  return new Error("the session was closed meanwhile. Open it again.");
}
