import { createPacer } from "../../platform/pace.ts";
import type { ProcessTable } from "../../platform/table.ts";
import type { GracePeriods } from "../../wrapper/channel.ts";
import { KILL_LIMIT_MS } from "../../wrapper/protocol.ts";
import type { Observer } from "../proof/observer.ts";
import { inBatches } from "../store/files.ts";
import type { Cleanup } from "./cleanup.ts";
import { look, measure } from "./look.ts";
import { Poller, SHORTEST_PAUSE_MS } from "./poller.ts";

/** What a wrapper may need beyond its grace period, to kill its tree and exit. */
const TEARDOWN_MARGIN_MS = 500;
/** On a slow machine the time limit alone could pass before a forking tree has been caught up with. */
const FEWEST_KILL_ROUNDS = 5;

/**
 * The steps by which a host, a watchdog, a reap and an operator all end trees. Trees that are
 * stopped together share each listing and each wait.
 */
export class Ladder {
  readonly periods: GracePeriods;
  #inputEndedAt: number | undefined;
  readonly #observer: Observer;
  readonly #poller = new Poller();

  constructor(observer: Observer, { eofGraceMs, graceMs }: GracePeriods) {
    this.#observer = observer;
    this.periods = { eofGraceMs, graceMs };
  }

  /** A later request can shorten what is left of the waits, and never lengthens them. */
  shorten({ eofGraceMs = Infinity, graceMs = Infinity }: Partial<GracePeriods> = {}): void {
    const waitedMs = this.#poller.since(this.#inputEndedAt ?? this.#poller.now);
    this.periods.eofGraceMs = Math.min(this.periods.eofGraceMs, waitedMs + eofGraceMs);
    this.periods.graceMs = Math.min(this.periods.graceMs, graceMs);
    this.#poller.wake();
  }

  /** For trees whose input has just ended. Those that have no wrapper do not wait for the others. */
  async run(cleanups: Cleanup[]): Promise<void> {
    for (const { ownWrapper } of cleanups) void ownWrapper?.exited.then(() => this.#poller.wake());
    await this.#letThemEnd(cleanups);
    const wrapped = cleanups.filter(({ hasWrapper }) => hasWrapper);
    const bare = cleanups.filter(({ hasWrapper, isPending }) => !hasWrapper && isPending);
    await Promise.all([
      this.#askWrappers(wrapped).then(() => this.sweep(wrapped)),
      this.sweep(bare),
    ]);
  }

  /** The last steps, which need no wrapper: SIGTERM, one shared grace period, and SIGKILL. */
  async sweep(cleanups: Cleanup[]): Promise<void> {
    const pace = createPacer();
    const asked = new Set<Cleanup>();
    let pending = cleanups;
    let previous: ProcessTable | undefined;
    let lastAskedAt: number | undefined;

    const lookAgain = async (): Promise<void> => {
      const evidence = await look(this.#observer, pending, { previous });
      previous = evidence instanceof Error ? undefined : evidence.table;
      pending = pending.filter(({ isPending }) => isPending);
    };
    /** Each tree is asked once, as soon as it is verified, which may take more than one look. */
    const lookAndAsk = async (): Promise<void> => {
      await lookAgain();
      const fresh = pending.filter((tree) => tree.verdict.answer === "ours" && !asked.has(tree));
      await markClosing(fresh);
      for (const cleanup of fresh) {
        asked.add(cleanup);
        await cleanup.askMembers();
        lastAskedAt = this.#poller.now;
        await pace();
      }
    };

    if (cleanups.length === 0) return;
    await lookAndAsk();
    lastAskedAt ??= this.#poller.now;
    await this.#poller.pollWhile(
      () => pending.length > 0,
      () => this.periods.graceMs - this.#poller.since(lastAskedAt ?? 0),
      lookAndAsk,
    );

    const killEnd = this.#poller.now + KILL_LIMIT_MS;
    for (let round = 0; pending.length > 0; round++) {
      if (round >= FEWEST_KILL_ROUNDS && this.#poller.now > killEnd) break;
      for (const cleanup of pending) {
        await cleanup.killMembers();
        await pace();
      }
      await this.#poller.pause(SHORTEST_PAUSE_MS);
      await lookAgain();
    }
  }

  async #letThemEnd(cleanups: Cleanup[]): Promise<void> {
    const start = (this.#inputEndedAt = this.#poller.now);
    const isThere = ({ hasWrapper, isPending }: Cleanup): boolean => hasWrapper || isPending;
    await this.#lookAt(cleanups);
    await measure(this.#observer.system, cleanups);
    await this.#poller.pollWhile(
      () => cleanups.some((each) => isThere(each) && each.mayEndByItself),
      () => this.periods.eofGraceMs - this.#poller.since(start),
      () => this.#lookAt(cleanups.filter((each) => each.ownWrapper ?? isThere(each))),
    );
  }

  /** A wrapper passes SIGTERM on to its whole tree, so it alone is asked, and given time. */
  async #askWrappers(cleanups: Cleanup[]): Promise<void> {
    await markClosing(cleanups);
    for (const cleanup of cleanups) await cleanup.askWrapper();
    const start = this.#poller.now;
    const running = (): Cleanup[] => cleanups.filter(({ hasWrapper }) => hasWrapper);
    await this.#poller.pollWhile(
      () => running().length > 0,
      () => this.periods.graceMs + TEARDOWN_MARGIN_MS - this.#poller.since(start),
      () => this.#lookAt(running()),
    );
  }

  /** While a wrapper is this process's own child, its exit is heard without a listing. */
  async #lookAt(cleanups: Cleanup[]): Promise<void> {
    const unheard = cleanups.filter(({ ownWrapper }) => !ownWrapper?.isRunning());
    if (unheard.length > 0) await look(this.#observer, unheard);
  }
}

function markClosing(cleanups: Cleanup[]): Promise<unknown> {
  return inBatches(cleanups, async ({ target }) => target.markClosing?.());
}
