import { isDeepStrictEqual } from "node:util";
import * as z from "zod";
import { nameOf, shutDownError, type AcpRuntimeHandle } from "../acpx/index.ts";
import { Conversation } from "../conversations/index.ts";
import type { ConversationName, EnsureSessionInput } from "../conversations/index.ts";
import { combineReports, onePerLoopRound, parseInput } from "../leases/internal.ts";
import type { CleanupReport } from "../leases/internal.ts";
import { errorCode, errorMessage } from "../platform/errors.ts";
import { Capacity } from "./capacity.ts";
import type { Close } from "./close.ts";
import type { Hosting } from "./predecessors.ts";
import { Session, type SessionServices } from "./session.ts";

const NOT_DISCARDED = "the conversation was not discarded, since the controller has shut down";

const ensureInput = z.object({
  sessionKey: z.string().trim(),
  agent: z.string(),
  mode: z.enum(["persistent", "oneshot"]),
  label: z.string().optional(),
});

const closeInput = z.object({
  discardPersistentState: z.boolean().nullish(),
  reason: z.string().nullish(),
});

/** The sessions that have a process or a call. It finds a call's session, and decides nothing. */
export class Registry {
  readonly #sessions = new Set<Session>();
  /** The one-shot runs that have had neither a turn nor a close, with the requests that opened them. */
  readonly #unusedRuns = new WeakMap<Session, unknown>();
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
    return [...this.#sessions];
  }

  get isShutDown(): boolean {
    return this.#shuttingDown !== undefined;
  }

  find({ recordId }: ConversationName): Session | undefined {
    return this.all.find(({ conversation }) => recordId && conversation.recordId === recordId);
  }

  /** Finds or makes a session, for a call that follows at once. */
  sessionOf(name: ConversationName): Session {
    if (this.#shuttingDown) throw shutDownError();
    const session =
      this.find(name) ?? new Session(this.#services, new Conversation(this.#services.acpx, name));
    this.#sessions.add(session);
    return session;
  }

  /** As `sessionOf`, for a turn or a close. A one-shot run is then given to no other caller. */
  claim(name: ConversationName): Session {
    const session = this.sessionOf(name);
    this.#unusedRuns.delete(session);
    return session;
  }

  async ensure(input: EnsureSessionInput): Promise<AcpRuntimeHandle> {
    const { sessionKey: key, mode } = parseInput(ensureInput, input, "input for ensureSession");
    const name = { key, recordId: key, isOneShot: false };
    const session = mode === "persistent" ? this.sessionOf(name) : this.#oneShotFor(key, input);
    return session.ensure(input).catch((error: unknown) => {
      if (errorCode(error) !== "ENAMETOOLONG") throw error;
      const remedy = "ACPX names a file after the session key, so use a shorter key";
      throw Object.assign(new Error(`${remedy}: ${errorMessage(error)}`), { code: "ENAMETOOLONG" });
    });
  }

  async close(input: { handle: AcpRuntimeHandle }, kind?: Close["kind"]): Promise<CleanupReport> {
    const name = nameOf(input.handle);
    const { discardPersistentState, reason } = parseInput(closeInput, input, "input for a close");
    kind ??= discardPersistentState ? "discard" : "release";
    if (!this.#shuttingDown) return this.claim(name).close({ name, kind, reason });
    // By now the session may be a successor's, and this controller's trees are stopped anyway.
    await this.#shuttingDown;
    return combineReports([], kind === "release" ? [] : [NOT_DISCARDED]);
  }

  shutdown(): Promise<void> {
    return (this.#shuttingDown ??= this.#stopEverything());
  }

  /** As in ACPX, a run that has had no turn is given again to whoever asks for the same. */
  #oneShotFor(key: string, input: EnsureSessionInput): Session {
    const { agent, cwd, resumeSessionId, sessionOptions = {} } = input;
    const fields = { key, agent, cwd, resumeSessionId, sessionOptions };
    const request: unknown = JSON.parse(JSON.stringify(fields));
    const unused = this.all.find((each) => isDeepStrictEqual(this.#unusedRuns.get(each), request));
    if (unused && !this.#shuttingDown) return unused;
    const session = this.sessionOf({ key, isOneShot: true });
    this.#unusedRuns.set(session, request);
    return session;
  }

  async #stopEverything(): Promise<void> {
    const { host, acpx } = this.#services;
    // The host goes first, so that "shutdown" is the cause on every lease.
    await Promise.all([host.shutdown(), ...this.all.map((each) => each.abort(shutDownError()))]);
    await acpx.reader.shutdown();
  }
}
