import { z } from "zod";
import { combineReports, type CleanupReport } from "../../leases/cleanup/cleanup.ts";
import { parseInput } from "../../leases/options.ts";
import { intentOf } from "../../leases/store/ending.ts";
import { createLine, KeyedQueue } from "../../leases/timing.ts";
import { recordIdOf } from "../acpx/handles.ts";
import type { LeasedRuntime } from "../acpx/runtime.ts";
import type { AcpRuntimeHandle } from "../acpx/types.ts";
import type { Launches } from "../live/launches.ts";
import type { SessionState } from "../state.ts";
import { closeSession, interruptEnsures, type CloseSessionInput, type Closing } from "./close.ts";
import { beginEnsure, openSession, type EnsureSessionInput } from "./open.ts";
import { closeOwned, type OwnedCloseReport } from "./owned.ts";

const NOT_DISCARDED = "the conversation was not discarded, since the controller has shut down";
const closeInput = z.object({
  discardPersistentState: z.boolean().nullish(),
  reason: z.string().nullish(),
});

/** Takes the opens and closes of each session in order, until the shutdown. */
export class Sessions {
  readonly state: SessionState;
  readonly launches: Launches;
  readonly runtime: LeasedRuntime;
  #shuttingDown: Promise<void> | undefined;
  readonly #queue = new KeyedQueue();
  /** Many opens in one round of the event loop would stall it. */
  readonly #waitToOpen = createLine();

  constructor(state: SessionState, launches: Launches, runtime: LeasedRuntime) {
    this.state = state;
    this.launches = launches;
    this.runtime = runtime;
  }

  async ensure(input: EnsureSessionInput): Promise<AcpRuntimeHandle> {
    const operation = beginEnsure(this.launches, input);
    return this.#queue.run(input.sessionKey.trim(), async () => {
      await this.#waitToOpen();
      return openSession(this, operation, input);
    });
  }

  async close(input: CloseSessionInput, kind?: Closing["kind"]): Promise<CleanupReport> {
    const { handle } = input;
    const recordId = recordIdOf(handle);
    const { discardPersistentState, reason } = parseInput(closeInput, input, "input for a close");
    kind ??= discardPersistentState ? "discard" : "release";
    // By now the session may be a successor's, and this controller's trees are stopped anyway.
    if (this.#shuttingDown) {
      await this.#shuttingDown;
      return combineReports([], kind === "release" ? [] : [NOT_DISCARDED]);
    }

    const intent = intentOf("closed", reason);
    const interrupted = interruptEnsures(
      this.launches,
      (each) => each.sessionKey === recordId,
      intent,
    );
    // A persistent session's record has its key for an id. A one-shot run waits for no other.
    return this.#queue.run(recordId, () =>
      closeSession(this, { handle, kind, intent, interrupted }),
    );
  }

  async closeOwnedBy(
    ownerKey: string,
    { reason }: { reason?: string } = {},
  ): Promise<OwnedCloseReport> {
    const key = parseInput(z.string().trim().min(1), ownerKey, "session key");
    const intent = intentOf("closed", reason);
    return closeOwned(this, key, async (sessionKey, handles) => {
      const opening = interruptEnsures(
        this.launches,
        (each) => each.sessionKey === sessionKey,
        intent,
      );
      const reports = await Promise.all(handles.map((handle) => this.close({ handle, reason })));
      const stopped = await Promise.all(opening.map((launch) => launch.stop(intent)));
      const trees = new Set([...reports.flatMap((report) => report.trees), ...stopped.flat()]);
      return combineReports(
        [...trees],
        reports.flatMap(({ problem }) => problem ?? []),
      );
    });
  }

  shutdown(): Promise<void> {
    return (this.#shuttingDown ??= this.#stopEverything());
  }

  async #stopEverything(): Promise<void> {
    for (const operation of this.launches.operations) {
      operation.abort(new Error("the controller has shut down."), { cause: "shutdown" });
    }
    await this.launches.host.shutdown();
    // A close that has begun still needs ACPX, to store its result.
    await this.#queue.drained();
    await this.runtime.acpx.shutdown();
  }
}
