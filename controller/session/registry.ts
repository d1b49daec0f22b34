import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import {
  combineReports,
  intentOf,
  onePerLoopRound,
  parseInput,
  type CleanupReport,
} from "../../leases/internal.ts";
import { errorCode, errorMessage } from "../../platform/errors.ts";
import { normalizeSessionOwner } from "../../visibility/index.ts";
import { shutDownError } from "../acpx/acpx.ts";
import type { AcpRuntimeHandle } from "../acpx/types.ts";
import type { ConversationName } from "../records/identity.ts";
import { Capacity } from "./capacity.ts";
import {
  Conversation,
  type CloseKind,
  type EnsureSessionInput,
  type Stores,
} from "./conversation.ts";
import { Operation } from "./operation.ts";
import { Session, type Step, type Surroundings } from "./session.ts";

const NOT_DISCARDED = "the conversation was not discarded, since the controller has shut down";

const ensureInput = z.object({
  sessionKey: z.string().trim(),
  agent: z.string(),
  mode: z.enum(["persistent", "oneshot"]),
});

/** The sessions that have a process or a call. It finds a call's session, and decides nothing. */
export class Registry {
  /** Each with the request that opened it, while it is a one-shot run that has had no turn. */
  readonly #sessions = new Map<Session, object | undefined>();
  readonly #around: Surroundings;
  #shuttingDown: Promise<void> | undefined;

  constructor(stores: Stores) {
    this.#around = {
      ...stores,
      capacity: new Capacity(stores.settings),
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
    const {
      sessionKey: key,
      agent,
      mode,
    } = parseInput(ensureInput, input, "input for ensureSession");
    const session =
      mode === "persistent"
        ? this.#sessionOf({ key, recordId: key, isOneShot: false })
        : this.#oneShotFor(key, input);
    const operation = new Operation("ensure");
    const owner = normalizeSessionOwner({ ...input, key });
    operation.request = { agent, resumeSessionId: input.resumeSessionId, owner };
    return session.ensure(operation, input).catch((error: unknown) => {
      if (errorCode(error) !== "ENAMETOOLONG") throw error;
      const remedy = "ACPX names a file after the session key, so use a shorter key";
      throw Object.assign(error as Error, { message: `${remedy}: ${errorMessage(error)}` });
    });
  }

  async work<T>(operation: Operation, name: ConversationName, step: Step<T>): Promise<T> {
    const session = this.#sessionOf(name);
    if (operation.kind === "turn") this.#sessions.set(session, undefined);
    return session.work(operation, name, step);
  }

  async close(name: ConversationName, kind: CloseKind, reason?: string): Promise<CleanupReport> {
    // By now the session may be a successor's, and this controller's trees are stopped anyway.
    if (this.#shuttingDown) {
      await this.#shuttingDown;
      return combineReports([], kind === "release" ? [] : [NOT_DISCARDED]);
    }
    const session = this.#sessionOf(name);
    this.#sessions.set(session, undefined);
    return session.close(name, kind, intentOf("closed", reason));
  }

  applySettings(): void {
    for (const session of this.all) session.refresh();
    this.#around.capacity.balance();
  }

  shutdown(): Promise<void> {
    return (this.#shuttingDown ??= this.#stopEverything());
  }

  #sessionOf(name: ConversationName): Session {
    if (this.#shuttingDown) throw shutDownError();
    const known = this.find(name);
    if (known) return known;
    const session = new Session(this.#around, new Conversation(this.#around, name));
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
    const { host, acpx } = this.#around;
    const aborted = this.all.map((session) => session.abort(shutDownError()));
    await Promise.all([host.shutdown(), ...aborted]);
    await acpx.reader.shutdown();
  }
}
