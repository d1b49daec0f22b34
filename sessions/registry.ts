import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { shutDownError, type AcpRuntimeHandle, type Agent } from "../acpx/index.ts";
import {
  Conversation,
  type ConversationName,
  type EnsureSessionInput,
} from "../conversations/index.ts";
import {
  combineReports,
  onePerLoopRound,
  parseInput,
  type CleanupReport,
} from "../leases/internal.ts";
import { errorCode, errorMessage } from "../platform/errors.ts";
import { normalizeSessionOwner } from "../visibility/index.ts";
import { Call } from "./call.ts";
import { Capacity } from "./capacity.ts";
import type { CloseKind } from "./close.ts";
import type { Hosting } from "./predecessors.ts";
import { Session, type SessionServices } from "./session.ts";

const NOT_DISCARDED = "the conversation was not discarded, since the controller has shut down";

const ensureInput = z.object({
  sessionKey: z.string().trim(),
  agent: z.string(),
  mode: z.enum(["persistent", "oneshot"]),
});

/** The sessions that have a process or a call. It finds a call's session, and decides nothing. */
export class Registry {
  /** A one-shot run that has had no turn maps to the request that opened it. */
  readonly #sessions = new Map<Session, object | undefined>();
  readonly #services: SessionServices;
  #shuttingDown: Promise<void> | undefined;

  constructor(hosting: Hosting) {
    this.#services = {
      ...hosting,
      capacity: new Capacity(hosting.settings),
      waitToOpen: onePerLoopRound(),
      forget: (session) => this.#sessions.delete(session),
    };
  }

  get all(): Session[] {
    return [...this.#sessions.keys()];
  }

  get isShutDown(): boolean {
    return this.#shuttingDown !== undefined;
  }

  find({ recordId }: ConversationName): Session | undefined {
    return recordId === undefined
      ? undefined
      : this.all.find(({ conversation }) => conversation.recordId === recordId);
  }

  async ensure(input: EnsureSessionInput): Promise<AcpRuntimeHandle> {
    const { sessionKey: key, mode } = parseInput(ensureInput, input, "input for ensureSession");
    const session =
      mode === "persistent"
        ? this.#sessionOf({ key, recordId: key, isOneShot: false })
        : this.#oneShotFor(key, input);
    const call = new Call("ensure", { owner: normalizeSessionOwner({ ...input, key }) });
    return session.ensure(call, input).catch((error: unknown) => {
      if (errorCode(error) !== "ENAMETOOLONG") throw error;
      const remedy = "ACPX names a file after the session key, so use a shorter key";
      throw Object.assign(new Error(`${remedy}: ${errorMessage(error)}`), { code: "ENAMETOOLONG" });
    });
  }

  async work<T>(
    call: Call,
    name: ConversationName,
    step: (agent: Agent) => Promise<T>,
  ): Promise<T> {
    const session = this.#sessionOf(name);
    if (call.kind === "turn") this.#sessions.set(session, undefined);
    return session.work(call, name, step);
  }

  async close(name: ConversationName, kind: CloseKind, reason?: string): Promise<CleanupReport> {
    // By now the session may be a successor's, and this controller's trees are stopped anyway.
    if (this.#shuttingDown) {
      await this.#shuttingDown;
      return combineReports([], kind === "release" ? [] : [NOT_DISCARDED]);
    }
    const session = this.#sessionOf(name);
    this.#sessions.set(session, undefined);
    return session.close(name, kind, reason);
  }

  applySettings(): void {
    for (const session of this.all) session.refresh();
  }

  shutdown(): Promise<void> {
    return (this.#shuttingDown ??= this.#stopEverything());
  }

  #sessionOf(name: ConversationName): Session {
    if (this.#shuttingDown) throw shutDownError();
    const known = this.find(name);
    if (known) return known;
    const session = new Session(this.#services, new Conversation(this.#services.acpx, name));
    this.#sessions.set(session, undefined);
    return session;
  }

  /** As in ACPX, a run that has had no turn is given again to whoever asks for the same. */
  #oneShotFor(key: string, input: EnsureSessionInput): Session {
    const { agent, cwd, resumeSessionId, sessionOptions = {} } = input;
    const request: unknown = JSON.parse(
      JSON.stringify({ key, agent, cwd, resumeSessionId, sessionOptions }),
    );
    const [unused] = [...this.#sessions].find(([, each]) => isDeepStrictEqual(each, request)) ?? [];
    if (unused && !this.#shuttingDown) return unused;
    const session = this.#sessionOf({ key, isOneShot: true });
    this.#sessions.set(session, request as object);
    return session;
  }

  async #stopEverything(): Promise<void> {
    const { host, acpx } = this.#services;
    // The host goes first, so that "shutdown" is the cause on every lease.
    await Promise.all([host.shutdown(), ...this.all.map((each) => each.abort(shutDownError()))]);
    await acpx.reader.shutdown();
  }
}
