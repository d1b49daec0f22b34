/** A session's whole life. Every call and every event for it comes here. */
import {
  combineReports,
  intentOf,
  Queue,
  settlesWithin,
  type CleanupReport,
  type Intent,
  type TreeRequest,
} from "../../leases/internal.ts";
import type { Connection, Driver } from "../acpx/connection.ts";
import type { Message } from "../acpx/messages.ts";
import type { AcpRuntimeHandle, ControlledRuntime } from "../acpx/types.ts";
import { namesAny, type ConversationName } from "../records/identity.ts";
import { Agent } from "./agent.ts";
import type { Capacity, Occupant } from "./capacity.ts";
import type { CloseKind, Conversation, EnsureSessionInput, Stores } from "./conversation.ts";
import { closedError, explainError, Problems, unfinishedWork } from "./errors.ts";
import { IdleClock } from "./idle.ts";
import { Operation } from "./operation.ts";
import { assertNoOtherHost, clearPredecessors, makeWay } from "./predecessors.ts";

export type State = "resting" | "starting" | "busy" | "idle" | "stopping" | "stuck" | "closed";
type Event =
  "launch" | "ready" | "work" | "pause" | "release" | "end" | "gone" | "survive" | "close" | "open";

/** What each event makes of each state. One that a state does not list means nothing there. */
export const NEXT_STATE: Record<State, Partial<Record<Event, State>>> = {
  resting: { launch: "starting", close: "closed" },
  starting: { ready: "busy", end: "stopping", gone: "resting" },
  busy: { pause: "idle", end: "stopping" },
  idle: { work: "busy", release: "stopping", end: "stopping" },
  stopping: { gone: "resting", survive: "stuck" },
  stuck: { gone: "resting" },
  closed: { launch: "starting", open: "resting" },
};

/** How long a close waits for a turn to obey its cancel, and for the agent to confirm a discard. */
const CANCEL_LIMIT_MS = 500;
const DISCARD_LIMIT_MS = 5000;
/** For ACPX to finish with a turn whose agent is gone. */
const SETTLE_LIMIT_MS = 5000;
const BROKEN = intentOf("closed", "it kept failing with internal errors, and was replaced");

export type Surroundings = Stores & {
  capacity: Capacity;
  /** Many opens in one round of the event loop would stall it. */
  waitToOpen(): Promise<unknown>;
  /** Called once a session has neither a process nor a call. */
  forget(session: Session): void;
};

export type Step<T> = (acpx: ControlledRuntime) => Promise<T>;

/** A persistent key, or one one-shot run. It has at most one agent. */
export class Session implements Driver, Occupant {
  readonly conversation: Conversation;
  /** The calls that have come and not yet ended, oldest first. */
  readonly operations = new Set<Operation>();
  /** The one among them that may launch an agent now. */
  current: Operation | undefined;
  #pausedAt = 0;
  #state: State = "resting";
  #agent: Agent | undefined;
  #connection: Connection | undefined;
  readonly #idleClock = new IdleClock();
  /** Ensures and closes run in this one. Turns and controls only pass through it, to the next. */
  readonly #calls = new Queue();
  readonly #work = new Queue();
  readonly #around: Surroundings;

  constructor(around: Surroundings, conversation: Conversation) {
    this.#around = around;
    this.conversation = conversation;
  }

  get state(): State {
    return this.#state;
  }

  get isInUse(): boolean {
    return this.#agent !== undefined || this.operations.size > 0;
  }

  get isLeaving(): boolean {
    return this.#state === "stopping";
  }

  /** On a clock that never jumps. */
  get idleSince(): number {
    return Math.max(this.#pausedAt, this.#agent?.activity.heardAt ?? 0);
  }

  get mayBeReleased(): boolean {
    return !!NEXT_STATE[this.#state].release && !!this.#agent?.mayBeReleased();
  }

  /** The connection to its agent, while that can take a call. */
  get live(): Connection | undefined {
    const isUp = this.#state === "busy" || this.#state === "idle";
    return isUp && !this.#agent?.tree.isEnding ? this.#connection : undefined;
  }

  /** Goes on with the conversation, unless the request names another. A failure changes nothing. */
  ensure(operation: Operation, input: EnsureSessionInput): Promise<AcpRuntimeHandle> {
    const { conversation } = this;
    const open = async (): Promise<AcpRuntimeHandle> => {
      await this.#around.waitToOpen();
      operation.signal.throwIfAborted();
      const request = await conversation.examine(input);
      if (request.continues) {
        if (!this.#agent) await assertNoOtherHost(this.#around, conversation, operation);
        this.#on("open");
        return conversation.reopen(request, request.continues);
      }
      if (this.#agent) await conversation.assertStartable(request);
      if (!this.#work.isEmpty) throw unfinishedWork(conversation.key);
      if (this.live) void this.#agent?.stop(intentOf("closed", "another conversation was opened"));
      return this.#perform(operation, (acpx) => conversation.begin(acpx, request, operation));
    };
    return this.#track(operation, () => this.#calls.run(open));
  }

  /** Runs a turn, a control or a probe after those before it, on an agent that it starts if need be. */
  work<T>(operation: Operation, name: ConversationName, step: Step<T>): Promise<T> {
    // What comes during a close must not undo it.
    if (this.#find("close")) operation.cancel(closedError());
    const turn = operation.kind === "control" ? this.#find("turn") : undefined;
    const check = (): void => {
      operation.signal.throwIfAborted();
      this.conversation.assertNamedBy(name);
    };
    const inOrder = (): Promise<T> =>
      this.#work.run(() => (check(), this.#perform(operation, step)));
    /** A control does not wait for a turn to end. */
    const besideTurn = async (): Promise<T> => {
      await turn?.prompted;
      const connection = this.current === turn ? this.live : undefined;
      if (!connection) return inOrder();
      check();
      operation.agent = this.#agent;
      return step(connection.runtime).catch(async (error: unknown) => {
        throw await explainError(operation, error);
      });
    };
    return this.#track(operation, async () => {
      operation.signal.throwIfAborted();
      return (await this.#calls.run(() => ({ done: turn ? besideTurn() : inOrder() }))).done;
    });
  }

  /** Ends the turn, even one that has not yet sent its prompt, and nothing else. */
  async cancelTurn(name: ConversationName): Promise<void> {
    if (this.conversation.isNamedBy(name)) await this.#find("turn")?.cancelTurn?.();
  }

  /** The trees end whatever else fails. What did fail is the report's `problem`. */
  async close(name: ConversationName, kind: CloseKind, intent: Intent): Promise<CleanupReport> {
    const { conversation } = this;
    if (!conversation.isNamedBy(name)) return this.#leave().then(() => ({ trees: [] }));
    // An ensure that launches is making a conversation that no handle can name yet.
    const ended = [...this.operations].filter(({ kind }) =>
      kind === "ensure" ? namesAny(name) : kind === "turn" || kind === "control",
    );
    for (const operation of ended) operation.cancel(closedError(), intent);
    const agents = new Set(ended.flatMap(({ launched }) => launched ?? []));
    const close = async (): Promise<CleanupReport> =>
      conversation.isNamedBy(name) ? this.#close(kind, intent, agents) : { trees: [] };
    return this.#track(new Operation("close"), () => this.#calls.run(close));
  }

  /** Ends an idle agent, and leaves its conversation. */
  release(cause: "idle" | "evicted"): void {
    const agent = this.#agent;
    if (this.mayBeReleased && this.#on("release")) void agent?.stop({ cause });
  }

  async usesCpu(): Promise<boolean> {
    return (await this.#agent?.usesCpu()) ?? false;
  }

  /** Takes a request or a notification of its agent's. During a call, it is that call's. */
  hear(message: Message): void {
    if (this.current || !this.live) return;
    this.#agent?.hear(message);
    this.refresh();
  }

  /** For a shutdown, which stops the trees itself. Resolves once all is stored. */
  async abort(error: Error): Promise<void> {
    for (const operation of this.operations) operation.abort(error, { cause: "shutdown" });
    await this.#agent?.concluded;
    await this.#calls.run(() => this.#disconnect());
  }

  /** Called whenever it may have become busy or idle, or the idle limit has changed. */
  refresh(): void {
    const hasWork = [...this.operations].some(
      ({ kind, launched }) => kind !== "ensure" || launched,
    );
    const [agent, { idleTimeoutMs }] = [this.#agent, this.#around.settings];
    const workingForMs = (this.live && agent?.activity.workingForMs(idleTimeoutMs)) ?? 0;
    this.#on(hasWork || workingForMs > 0 || agent?.hasRunningTerminal ? "work" : "pause");

    if (this.#state === "idle" && agent && idleTimeoutMs !== undefined) {
      this.#idleClock.countDown(agent, this.idleSince, idleTimeoutMs, () => this.release("idle"));
    } else {
      this.#idleClock.wakeIn(workingForMs || Infinity, () => this.refresh());
    }
  }

  /** ACPX needs a process. Waits for room, and stores a lease, whose tree ACPX then starts. */
  async launch(operation: Operation, request: TreeRequest): Promise<Agent> {
    const { host, capacity } = this.#around;
    await this.#outwaitAgent(operation);
    if (!this.#on("launch")) throw new Error("the session's last agent is still running.");
    try {
      if (operation.kind !== "doctor") await capacity.admit(this, operation);
      this.#agent = new Agent(host, await host.open(request), () => this.#follow());
    } catch (error) {
      this.#on("gone");
      throw error;
    }
    const agent = operation.adopt(this.#agent);
    // Of two hosts that launch at once, at least one sees the other's lease by now.
    await assertNoOtherHost(this.#around, this.conversation, operation, agent.tree.lease);
    return agent;
  }

  /** The agent has its session, and no longer depends on the operation that launched it. */
  ready(): void {
    if (!this.#agent || !this.#on("ready")) return;
    this.#agent.tree.isConfirmed = true;
    this.current?.stopClock();
  }

  /** The only place where the state changes. False if the event means nothing in this one. */
  #on(event: Event): boolean {
    const next = NEXT_STATE[this.#state][event];
    if (!next) return false;
    this.#state = next;
    if (event === "pause") this.#pausedAt = performance.now();
    if (event === "pause" || event === "work") this.#agent?.noteBusy(event === "work");
    if (event === "gone") {
      this.#agent = undefined;
      this.#around.capacity.free(this);
    }
    this.#around.capacity.balance();
    return true;
  }

  /** Takes what has become of its agent's processes as events. */
  #follow(): void {
    const fate = this.#agent?.fate;
    if (fate) this.#on("end");
    if (fate) this.#on(fate);
    this.refresh();
    void this.#leave();
  }

  async #track<T>(operation: Operation, run: () => Promise<T>): Promise<T> {
    this.operations.add(operation);
    this.refresh();
    try {
      return await run();
    } finally {
      operation.finish();
      this.operations.delete(operation);
      this.refresh();
      void this.#leave();
    }
  }

  /** Hands one operation to ACPX. What it launched and could not make ready is gone afterwards. */
  async #perform<T>(operation: Operation, step: Step<T>): Promise<T> {
    this.current = operation;
    try {
      const connection = await this.#connect(operation);
      const result = await step(connection.runtime);
      if (connection.isOpen) this.ready();
      return result;
    } catch (error) {
      if (operation.kind === "control" && this.#connection?.isSoundAfter(error)) this.ready();
      await operation.stopUnready();
      throw await explainError(operation, error);
    } finally {
      await operation.stopUnready();
      const hasUsedItUp =
        operation.kind === "turn" || (operation.kind === "control" && operation.launched);
      if (this.conversation.isOneShot && hasUsedItUp && this.live) await this.#agent?.stop();
      if (this.#agent?.isBroken && this.live) void this.#agent.stop(BROKEN);
      if (this.current === operation) this.current = undefined;
    }
  }

  /** The running agent's connection, or a new one once nothing else works on the conversation. */
  async #connect(operation: Operation): Promise<Connection> {
    if (this.live) {
      operation.agent = this.#agent;
      return this.live;
    }
    await this.#outwaitAgent(operation);
    await this.#disconnect();
    await makeWay(this.#around, this.conversation, operation);
    this.#agent?.checkOnSurvivor();
    const plan = await this.conversation.planFor(operation);
    operation.signal.throwIfAborted();
    return (this.#connection = await this.#around.acpx.connect(this, plan));
  }

  async #outwaitAgent(operation: Operation): Promise<void> {
    const agent = this.#agent;
    if (agent?.tree.isEnding) await operation.guard(() => agent.concluded);
  }

  async #close(kind: CloseKind, intent: Intent, agents: Set<Agent>): Promise<CleanupReport> {
    const { conversation } = this;
    const problems = new Problems(this.#around.state.emit, conversation.key);
    const workEnds = (limitMs: number): Promise<boolean> =>
      settlesWithin(this.#work.drained, limitMs);
    const stopAgents = (): Promise<CleanupReport["trees"][]> =>
      Promise.all([...agents].map((agent) => agent.stop(intent)));

    // A tree that could not be stopped before is among the predecessors.
    if (this.#agent && this.#state !== "stuck") agents.add(this.#agent);
    this.#agent?.tree.intend(intent);
    const earlier = problems.attempt(
      "earlier trees could not be looked for",
      clearPredecessors(this.#around, conversation),
    );
    const isIdle = await workEnds(CANCEL_LIMIT_MS);

    if (kind === "discard" && (await conversation.canTellAgent())) {
      // A busy agent is told through a second one, which must not run beside it.
      await Promise.all([earlier, isIdle || stopAgents()]);
      await workEnds(SETTLE_LIMIT_MS);
      const { launched } = await this.#tellAgent(intent);
      if (launched) agents.add(launched);
    }
    const own = (await stopAgents()).flat();
    await workEnds(SETTLE_LIMIT_MS);
    await this.#disconnect();

    const reports = [...new Set([...((await earlier) ?? []), ...own])];
    await problems.attempt(
      "its record could not be marked closed",
      conversation.markClosed(kind, reports),
    );
    this.#on("close");
    return combineReports(reports, problems.reasons);
  }

  /** The discard stands whether or not the agent answers. */
  async #tellAgent(intent: Intent): Promise<Operation> {
    const operation = new Operation("discard");
    const tell: Step<void> = (acpx) => this.conversation.tellAgent(acpx, operation);
    await settlesWithin(
      this.#track(operation, () => this.#perform(operation, tell)),
      DISCARD_LIMIT_MS,
    );
    operation.abort(closedError(), intent);
    return operation;
  }

  async #disconnect(): Promise<void> {
    const connection = this.#connection;
    this.#connection = undefined;
    await connection?.close(SETTLE_LIMIT_MS);
  }

  /** A session with no process and no call holds no memory. */
  async #leave(): Promise<void> {
    if (this.isInUse) return;
    await this.#calls.run(async () => {
      if (!this.isInUse) await this.#disconnect();
      if (!this.isInUse) this.#around.forget(this);
    });
  }

  #find(kind: Operation["kind"]): Operation | undefined {
    return [...this.operations].find((operation) => operation.kind === kind);
  }
}
