import * as z from "zod";
import { defaultsOf, setUpAcpx, type PrepareLaunch } from "../acpx/index.ts";
import { addSessionStores, indexOneShots, OWNERS_FOLDER, prune } from "../conversations/index.ts";
import type { RecordStore, SessionState } from "../conversations/index.ts";
import {
  containmentOf,
  createStateDir,
  installPrograms,
  LeaseHost,
  parseInput,
  prepareHost,
  verifyOwnedTree,
  warnOfUnknownOptions,
  warnOfUnmetLimits,
} from "../leases/internal.ts";
import { createOperations, findRow, listRows } from "../owners/index.ts";
import { closeOwned, Registry } from "../sessions/index.ts";
import type { ControllerOptions, LifecycleController } from "./api.ts";
import { adjustableOptions, checkAcpxOptions, OPTION_NAMES, readSettings } from "./options.ts";
import { shareSettings, withHostSettings } from "./host-settings.ts";
import { createRuntime, talkThrough } from "./runtime.ts";
import { findUnleased } from "./unleased.ts";

type Role = {
  /** A command that runs beside a host obeys that host's settings, and leaves none of its own. */
  isGuest?: boolean;
  prepareLaunch?: PrepareLaunch;
  /** Whether the host still counts on a session that is closed. Such a session is not pruned. */
  isInUse?: (sessionKey: string) => boolean;
};

/** A controller, with what the plugin needs beyond its methods. */
export type ControllerParts = {
  controller: LifecycleController;
  state: SessionState;
  store: RecordStore;
  /** Takes all the options anew, for the same directories. Each applies to the next launch at the latest. */
  replaceOptions: (options: ControllerOptions) => Promise<void>;
};

export async function createLifecycleController(
  options: ControllerOptions,
): Promise<LifecycleController> {
  return (await createController(options)).controller;
}

export async function createController(
  given: ControllerOptions,
  { isGuest = false, prepareLaunch, isInUse }: Role = {},
): Promise<ControllerParts> {
  const options = isGuest ? withHostSettings(given) : { ...given };
  const settings = readSettings(options);
  checkAcpxOptions(options);
  const stateDir = await createStateDir(settings.stateDir, settings.onEvent);
  const state = addSessionStores(stateDir, settings.olderStateDirs);
  warnOfUnknownOptions(options, OPTION_NAMES, state.emit);
  const prepared = await prepareHost(state, settings);
  if (!isGuest) await shareSettings(state, settings);

  const host = new LeaseHost(prepared, [OWNERS_FOLDER], {
    retentionMs: () => settings.closedSessionRetentionMs,
    run: pruneClosedSessions,
  });
  const scope = { state, observer: host.observer, settings };
  const acpx = await setUpAcpx({ state, host, options, settings, prepareLaunch });
  const registry = new Registry({
    host,
    acpx,
    settings,
    findUnleased: findUnleased.bind(null, scope),
  });
  const runtime = createRuntime(acpx, registry);
  await indexOneShots(state);

  async function pruneClosedSessions(): Promise<void> {
    const { closedSessionRetentionMs: retentionMs } = settings;
    if (retentionMs === undefined || registry.isShutDown) return;
    const isKept = (key: string): boolean =>
      registry.isShutDown ||
      registry.all.some(({ conversation }) => conversation.key === key) ||
      !!isInUse?.(key);
    await prune(state, { closedBefore: Date.now() - retentionMs, isInUse: isKept });
  }

  async function configure(changes: object): Promise<void> {
    const given = parseInput(adjustableOptions.strict(), changes, "options");
    const changed = Object.keys(changes).map((name) => [name, given[name as keyof typeof given]]);
    Object.assign(settings, Object.fromEntries(changed));
    await applySettings(changes);
  }

  async function replaceOptions(next: ControllerOptions): Promise<void> {
    const nextSettings = readSettings(next);
    checkAcpxOptions(next);
    const defaults = defaultsOf(next);
    if (nextSettings.wrapperPath !== settings.wrapperPath) {
      Object.assign(
        prepared,
        await installPrograms(state, prepared.platform, nextSettings.wrapperPath),
      );
    }
    Object.assign(acpx, defaults);
    replaceFields(options, next);
    replaceFields(settings, nextSettings);
    await applySettings(settings);
  }

  async function applySettings(changes: object): Promise<void> {
    warnOfUnmetLimits(prepared.platform, changes, state.emit);
    const applied = host.applySettings();
    for (const session of registry.all) session.refresh();
    await applied;
    if (!isGuest) await shareSettings(state, settings);
  }

  const controller: LifecycleController = {
    get gatewayInstanceId() {
      return host.observer.gatewayInstanceId;
    },
    get containment() {
      return containmentOf(prepared);
    },
    runtime,
    ensureSession: (input) => registry.ensure(input),
    cancelTurn: (handle) => runtime.cancel({ handle }),
    closeSession: (input) => registry.close(input),
    async closeOwnedBy(sessionKey, { reason } = {}) {
      const ownerKey = parseInput(z.string().trim().min(1), sessionKey, "session key");
      return closeOwned(state, registry, ownerKey, reason);
    },
    reapStartupOrphans: (input) => host.reap(input),
    verifyOwnedTree: (lease) => verifyOwnedTree(host.observer, lease),
    listLeases: () => state.leases.all(),
    listSessions: () => listRows(scope),
    findSession: (sessionKey) => findRow(scope, sessionKey.trim()),
    sessionsFor: (requester, hostSessions) =>
      createOperations({ ...scope, ...talkThrough(acpx, runtime) }, requester, hostSessions),
    configure,
    shutdown: () => registry.shutdown(),
  };
  return { controller, state, store: acpx.store, replaceOptions };
}

/** Every part of a controller reads the same object, whenever it needs a value. */
function replaceFields<T extends object>(target: T, fields: T): void {
  for (const name of Object.keys(target)) Reflect.deleteProperty(target, name);
  Object.assign(target, fields);
}
