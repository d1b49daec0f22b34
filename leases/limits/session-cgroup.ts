import { dirname } from "node:path";
import {
  emptyScopeOf,
  joinScope,
  leafBeside,
  limitCgroup,
  makeCgroup,
  openScope,
  removeCgroup,
  watchEvents,
  type Place,
} from "../../platform/linux/cgroups/index.ts";
import type { Limits } from "../../platform/types.ts";
import type { GracePeriods } from "../../wrapper/channel.ts";
import { KILL_LIMIT_MS } from "../../wrapper/protocol.ts";

/** For the watchdog to move kept daemons out, after the wrapper's last step. */
const STOP_MARGIN_MS = 3000;

type Settings = Limits & GracePeriods;

/** The cgroup of an agent and its terminals. Its steps run one at a time. */
export class SessionCgroup {
  readonly path: string;
  /** It is said only once that it has refused a fork. */
  hasRefusedFork = false;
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
    return this.#next(() => limitCgroup(this.path, this.#settings));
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

  async #make(onEvent: () => void): Promise<void> {
    if (this.#place.kind === "scope") {
      const { eofGraceMs, graceMs } = this.#settings;
      const stopMs = eofGraceMs + graceMs + KILL_LIMIT_MS + STOP_MARGIN_MS;
      this.#closeScope = await openScope(dirname(this.path), this.#place, stopMs);
    }
    await makeCgroup(this.path);
    await limitCgroup(this.path, this.#settings);
    this.#unwatch = watchEvents(this.path, onEvent);
  }

  #next(step: () => Promise<void>): Promise<void> {
    return (this.#latest = this.#latest.then(step, step));
  }
}
