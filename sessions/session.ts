/** Every call for a session comes here, and is taken in order. */
import { isDeepStrictEqual } from "node:util";
import { commandsOf, handleOf, startFailure, toBegin, toResume } from "../acpx/index.ts";
import type { AcpRuntimeHandle, Agent } from "../acpx/index.ts";
import { namesAny, replacedError, type Conversation } from "../conversations/index.ts";
import type { ConversationName, EnsureSessionInput, Request } from "../conversations/index.ts";
import { intentOf, programOf, Queue, settlesWithin, unlessAborted } from "../leases/internal.ts";
import type { CleanupReport } from "../leases/internal.ts";
import { errorCode, errorMessage } from "../platform/errors.ts";
import type { SessionOwnerFields } from "../visibility/index.ts";
import { Call, CANCEL } from "./call.ts";
import { runClose, SETTLE_LIMIT_MS, type CloseKind } from "./close.ts";
import { assertNoOtherHost } from "./predecessors.ts";
import { assertStartable, OutdatedError, Seat, type SeatServices, type Signals } from "./seat.ts";

export type SessionServices = SeatServices & {
  /** Many opens in one round of the event loop would stall it. */
  waitToOpen(): Promise<unknown>;
  /** Called once a session has neither a process nor a call. */
  forget(session: Session): void;
};

/** A persistent key, or one one-shot run. It has at most one agent. */
export class Session {
  readonly conversation: Conversation;
  /** The calls that have come and not yet ended, oldest first. */
  readonly #calls = new Set<Call>();
  /** The call that the latest launch was for. */
  #launcher: Call | undefined;
  /** A close aborts and replaces this, which forbids the launches of all the calls before it. */
  #launches = new AbortController();
  /** Ensures and closes run in this queue. Turns and controls only pass through it, to the next. */
  readonly #lifecycle = new Queue();
  readonly #work = new Queue();
  readonly #seat: Seat;
  readonly #services: SessionServices;

  constructor(services: SessionServices, conversation: Conversation) {
    this.#services = services;
    this.conversation = conversation;
    this.#seat = new Seat(services, conversation, () => this.refresh());
  }

  get agent(): Agent | undefined {
    return this.#seat.agent;
  }

  /** Whether there is anything for a close to end. Another close does not count. */
  get isOpen(): boolean {
    return !!this.#seat.trees || !!this.#find("ensure", "turn", "control");
  }

  get requestedOwners(): SessionOwnerFields[] {
    return [...this.#calls].flatMap(({ terms }) => terms.owner ?? []);
  }

  /** Goes on with the conversation, unless the request names another. A failure changes nothing. */
  ensure(call: Call, input: EnsureSessionInput): Promise<AcpRuntimeHandle> {
    const [{ conversation }, { host }] = [this, this.#services];
    const signals = { call: call.signal, launch: this.#launches.signal };
    const examine = (): Promise<Request> =>
      conversation.examine(input, host.observer.gatewayInstanceId);
    const open = async (): Promise<AcpRuntimeHandle> => {
      await this.#services.waitToOpen();
      call.assertActive();
      if (!this.#seat.trees) await assertNoOtherHost(host, conversation, call.signal);
      const request = await examine();
      if (request.continues) {
        const record = await conversation.reopen(request, request.continues);
        return handleOf(record, input.agent, input.mode);
      }
      await this.#endConversation(request, signals.launch);
      await this.#seat.vacate(signals);
      this.#launcher = call;
      const isOutdated = (): Promise<boolean> =>
        examine().then((now) => !!now.continues || now.input.cwd !== request.input.cwd);
      const purpose = toBegin(conversation, request);
      const { agent, opened } = await this.#seat.launch(purpose, signals, isOutdated);
      if (!agent.isUsable) signals.launch.throwIfAborted();
      return opened;
    };
    return this.#track(call, () => this.#lifecycle.run(() => retryIfOutdated(open)));
  }

  /** Runs a turn or a control after those before it, on an agent that it starts if need be. */
  work<T>(call: Call, name: ConversationName, step: (agent: Agent) => Promise<T>): Promise<T> {
    // A call that comes during a close must not undo it.
    if (this.#find("close", "discard")) call.abort(call.kind === "turn" ? CANCEL : closedError());
    const signals = { call: call.signal, launch: this.#launches.signal };
    const turn = call.kind === "control" ? this.#find("turn") : undefined;
    const begun = Promise.withResolvers<undefined>();

    const perform = async (): Promise<T> => {
      call.assertActive();
      const { key, isOneShot } = this.conversation;
      if (this.conversation.statusOf(name) === "replaced") throw replacedError(key);
      const agent = this.agent ?? (await retryIfOutdated(() => this.#resume(call, name, signals)));
      try {
        call.assertActive();
        call.stopClock();
        begun.resolve(undefined);
        return await step(agent);
      } finally {
        const isUsedUp = isOneShot && (call.kind === "turn" || call === this.#launcher);
        if (isUsedUp && agent.isUsable) await agent.trees.stop();
      }
    };
    const schedule = async (): Promise<T> => {
      // A control does not wait for a turn to end.
      if (turn) await turn.prompted;
      if (turn && this.#calls.has(turn) && this.agent) return perform();
      return this.#work.run(perform).finally(() => this.refresh());
    };
    return this.#track(call, async () => {
      // The array keeps the first queue from waiting for the work.
      const done = this.#lifecycle.run(() => [schedule()] as const).then(([result]) => result);
      // Until its step begins, an aborted call returns at once. Its place in the queue then lapses.
      await unlessAborted(Promise.race([begun.promise, done]), call.signal);
      return done;
    });
  }

  /** Ends the turn, even one that has not yet sent its prompt, and nothing else. */
  cancelTurn(name: ConversationName): void {
    if (this.conversation.statusOf(name) !== "replaced") this.#find("turn")?.abort(CANCEL);
  }

  /** Ends the calls and any launch at once, and then takes its turn to stop the trees. */
  async close(name: ConversationName, kind: CloseKind, reason?: string): Promise<CleanupReport> {
    const status = this.conversation.statusOf(name);
    // After a discard, an ensure is making a successor, which the old handle must not reach.
    const isDiscarded = status === "discarded" || this.#find("discard");
    if (status === "replaced" || (isDiscarded && !namesAny(name) && this.#find("ensure"))) {
      this.refresh();
      return { trees: [] };
    }
    const [{ trees }, intent] = [this.#seat, intentOf("closed", reason)];
    const isStarting = trees?.own.isConfirmed === false;
    // A tree that could not be stopped before is among the earlier trees.
    const running = new Set(trees && !trees.hasEnded ? [trees] : []);
    trees?.own.intend(intent);
    this.#launches.abort(closedError());
    this.#launches = new AbortController();
    for (const call of this.#calls) {
      if (call.kind === "turn" && !(isStarting && call === this.#launcher)) call.abort(CANCEL);
      else if (call.kind !== "ensure" || namesAny(name)) call.abort(closedError());
    }
    const [services, seat, work] = [this.#services, this.#seat, this.#work];
    const parts = { services, seat, work, conversation: this.conversation };
    const close = { name, kind, intent, running, launch: this.#launches.signal };
    return this.#track(new Call(kind === "release" ? "close" : "discard"), () =>
      this.#lifecycle.run(() => runClose(parts, close)),
    );
  }

  /** For a shutdown, which stops the trees itself. Resolves once all is stored. */
  async abort(error: Error): Promise<void> {
    this.#launches.abort(error);
    for (const call of this.#calls) call.abort(error);
    await this.#seat.trees?.ended;
    await settlesWithin(this.#work.drained, SETTLE_LIMIT_MS);
    await this.#lifecycle.run(() => this.#seat.disconnect());
  }

  /** Called whenever the session may have become busy, idle or unused, or a limit has changed. */
  refresh(): void {
    const hasCall = [...this.#calls].some(
      (call) => call.kind !== "ensure" || call === this.#launcher,
    );
    this.#seat.refresh(hasCall || !this.#work.isEmpty);
    // A session with no process and no call holds no memory.
    const isUnused = (): boolean =>
      !this.#seat.trees && this.#calls.size === 0 && this.#work.isEmpty;
    if (!isUnused()) return;
    void this.#lifecycle.run(async () => {
      if (isUnused()) await this.#seat.disconnect();
      if (isUnused()) this.#services.forget(this);
    });
  }

  async #track<T>(call: Call, run: () => Promise<T>): Promise<T> {
    this.#calls.add(call);
    call.startClock();
    this.refresh();
    try {
      return await run();
    } finally {
      this.#calls.delete(call);
      call.stopClock();
      call.notePrompt();
      this.refresh();
    }
  }

  /** Stops the present agent for a request that names another conversation, unless that cannot work. */
  async #endConversation({ input }: Request, launch: AbortSignal): Promise<void> {
    const { options } = this.#services.acpx;
    if (this.agent) {
      const command = commandsOf(options)(input.agent);
      const env = { ...input.sessionOptions?.env, ...options.agentProcessEnv };
      await assertStartable({ command, cwd: input.cwd, env }).catch((error: unknown) => {
        const message = startFailure(input.agent, programOf(command), errorMessage(error));
        throw Object.assign(new Error(message), { code: errorCode(error) });
      });
    }
    launch.throwIfAborted();
    if (!this.#work.isEmpty) {
      const message = `Session "${this.conversation.key}" cannot begin another conversation during a turn. Wait for the turn or cancel it, or use another key.`;
      throw Object.assign(new Error(message), { code: "ACP_SESSION_INIT_FAILED" });
    }
    void this.agent?.trees.stop(intentOf("closed", "another conversation was opened"));
  }

  async #resume(call: Call, name: ConversationName, signals: Signals): Promise<Agent> {
    const { conversation } = this;
    const { timeoutMs = 0, replaces } = call.terms;
    // The start-up limit has the better error, so it takes over unless the call's own is shorter.
    if (timeoutMs >= this.#services.settings.startupTimeoutMs) call.stopClock();
    await this.#seat.vacate(signals);
    const stored = await conversation.read(name);
    const isOutdated = async (): Promise<boolean> =>
      !isDeepStrictEqual(await conversation.read(name), stored);
    const purpose = toResume(conversation, structuredClone(stored), replaces);
    this.#launcher = call;
    return (await this.#seat.launch(purpose, signals, isOutdated)).agent;
  }

  #find(...kinds: Call["kind"][]): Call | undefined {
    return [...this.#calls].find(({ kind }) => kinds.includes(kind));
  }
}

function closedError(): Error {
  return new Error("the session was closed meanwhile. Open it again.");
}

function retryIfOutdated<T>(attempt: () => Promise<T>): Promise<T> {
  return attempt().catch((error: unknown) => {
    if (error instanceof OutdatedError) return retryIfOutdated(attempt);
    throw error;
  });
}
