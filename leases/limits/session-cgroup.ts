import { dirname } from "node:path";
import {
  BRAKING_SHARE,
  emptyScopeOf,
  joinScope,
  leafBeside,
  limitCgroup,
  makeCgroup,
  openScope,
  readCgroupUsage,
  readEvents,
  refuseForks,
  removeCgroup,
  watchEvents,
  type Place,
} from "../../platform/linux/cgroups/index.ts";
import type { Limits } from "../../platform/types.ts";
import type { GracePeriods } from "../../wrapper/channel.ts";
import { KILL_LIMIT_MS } from "../../wrapper/protocol.ts";

/** For the watchdog to move kept daemons out, after the wrapper's last step. */
const STOP_MARGIN_MS = 3000;
/** For how long the kernel's kill of one process explains the end of a tree. A dead engine takes 10 s to show. */
const AFTERMATH_MS = 15_000;

/** Read anew each time, since limits can change. */
type Settings = { readonly limits: Limits; readonly periods: GracePeriods };

/** The cgroup of an agent and its terminals. Its steps run one at a time. */
export class SessionCgroup {
  readonly path: string;
  /** How many of the kernel's kills and refusals have been acted on. */
  readonly #seen = { kills: 0, refusedForks: 0 };
  #killedAt = -Infinity;
  #latest: Promise<unknown>;
  #closeScope: (() => void) | undefined;
  #unwatch: (() => void) | undefined;
  readonly #made: Promise<void>;
  readonly #place: Place;
  readonly #settings: Settings;

  constructor(place: Place, path: string, settings: Settings, onEvent: () => void) {
    this.path = path;
    this.#place = place;
    this.#settings = settings;
    this.#latest = this.#made = this.#make(onEvent);
  }

  /** Resolves once this wrapper can enter it. */
  async admit(wrapperPid: number, isRunning: () => boolean): Promise<void> {
    await this.#made;
    // Until Node has collected the wrapper, nothing else can have its pid.
    if (this.#place.kind === "scope" && isRunning()) {
      await joinScope(wrapperPid, leafBeside(this.path));
    }
  }

  applySettings(): Promise<void> {
    return this.#next(() => limitCgroup(this.path, this.#settings.limits));
  }

  /** Whether the kernel is slowing the session down, or has acted on a limit since the last look. */
  needsLook(): boolean {
    const { maxMemoryBytes = Infinity } = this.#settings.limits;
    const { memoryBytes = 0 } = readCgroupUsage(this.path) ?? {};
    const { refusedForks = 0 } = readEvents(this.path) ?? {};
    const hasActed = this.#hasNewKill || refusedForks > this.#seen.refusedForks;
    return hasActed || memoryBytes > maxMemoryBytes * BRAKING_SHARE;
  }

  /** Whether the kernel has killed a process at the cap since the last call. */
  takeKill(): boolean {
    if (!this.#hasNewKill) return false;
    this.#seen.kills = readEvents(this.path)?.kills ?? 0;
    this.#killedAt = performance.now();
    return true;
  }

  /** Whether the kernel has refused a fork since the last call. */
  takeRefusal(): boolean {
    const before = this.#seen.refusedForks;
    this.#seen.refusedForks = readEvents(this.path)?.refusedForks ?? before;
    return this.#seen.refusedForks > before;
  }

  get hasJustKilled(): boolean {
    return this.#hasNewKill || performance.now() - this.#killedAt < AFTERMATH_MS;
  }

  /** Never rejects. The forks that fail meanwhile are no new offence. */
  async withoutForks(step: () => Promise<unknown>): Promise<void> {
    await this.#next(() => Promise.resolve(this.path).then(refuseForks)).catch(() => undefined);
    await step();
    await this.applySettings().catch(() => undefined);
    this.takeRefusal();
  }

  remove(): Promise<void> {
    return this.#next(async () => {
      this.#unwatch?.();
      try {
        await removeCgroup(this.path);
        emptyScopeOf(this.path);
      } finally {
        this.#closeScope?.();
      }
    });
  }

  get #hasNewKill(): boolean {
    const { timesOutOfMemory = 0, kills = 0 } = readEvents(this.path) ?? {};
    return timesOutOfMemory > 0 && kills > this.#seen.kills;
  }

  async #make(onEvent: () => void): Promise<void> {
    if (this.#place.kind === "scope") {
      const { eofGraceMs, graceMs } = this.#settings.periods;
      const stopMs = eofGraceMs + graceMs + KILL_LIMIT_MS + STOP_MARGIN_MS;
      this.#closeScope = await openScope(dirname(this.path), this.#place, stopMs);
    }
    await makeCgroup(this.path);
    await limitCgroup(this.path, this.#settings.limits);
    this.#unwatch = watchEvents(this.path, onEvent);
  }

  #next(step: () => Promise<void>): Promise<void> {
    return (this.#latest = this.#latest.then(step, step));
  }
}
