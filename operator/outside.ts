/** Opens state directories from outside, with or without a host running on them. */
import * as z from "zod";
import {
  addSessionStores,
  OPTION_NAMES,
  readSettings,
  withHostSettings,
  type LifecycleOptions,
  type SessionState,
  type Settings,
} from "../controller/stored.ts";
import {
  assertOwnStateDir,
  canonical,
  observeState,
  openStateDir,
  parseInput,
  path,
  peekInstanceId,
  warnOfUnknownOptions,
  type Observer,
} from "../leases/internal.ts";
import { loadPlatform } from "../platform/index.ts";
import type { Platform } from "../platform/types.ts";

const moreOptions = z.object({
  /** Further state directories to work on at the same time, each with its own last host's options. */
  otherStateDirs: z.array(path).default([]),
});

export type OutsideOptions = LifecycleOptions & z.input<typeof moreOptions>;

export type Scope = { state: SessionState; observer: Observer<Platform>; settings: Settings };

/** An option that is not given is the one that the directory's last host had. */
export async function openFromOutside(
  options: LifecycleOptions,
  ownOptions: string[] = [],
): Promise<Scope> {
  const settings = readSettings(withHostSettings(options));
  const state = addSessionStores(
    openStateDir(settings.stateDir, settings.onEvent),
    settings.olderStateDirs,
  );
  warnOfUnknownOptions(options, [...OPTION_NAMES, ...ownOptions], state.emit);
  const gatewayInstanceId = await peekInstanceId(state);
  return {
    state,
    settings,
    observer: observeState(await loadPlatform(), state, gatewayInstanceId),
  };
}

/** `stateDir` comes first. */
export async function openAll(options: OutsideOptions, ownOptions: string[]): Promise<Scope[]> {
  const first = await openFromOutside(options, [...ownOptions, ...Object.keys(moreOptions.shape)]);
  const { otherStateDirs } = parseInput(moreOptions, options, "options");
  const others = [...new Set(otherStateDirs.map(canonical))]
    .filter((stateDir) => stateDir !== first.state.path)
    .map((stateDir) => openFromOutside({ stateDir, onEvent: options.onEvent }));
  return [first, ...(await Promise.all(others))];
}

export function assertOwnState(options: OutsideOptions): void {
  const { otherStateDirs } = parseInput(moreOptions, options, "options");
  [readSettings(options).stateDir, ...otherStateDirs].forEach(assertOwnStateDir);
}
