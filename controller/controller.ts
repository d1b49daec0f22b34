import { z } from "zod";
import { setUpAcpx, type PrepareLaunch } from "../acpx/index.ts";
import { addSessionStores, indexOneShots, OWNERS_FOLDER, prune } from "../conversations/index.ts";
import type { SessionState } from "../conversations/index.ts";
import {
  containmentOf,
  createStateDir,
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
};

export async function createLifecycleController(
  options: ControllerOptions,
): Promise<LifecycleController> {
  return (await createController(options)).controller;
}

/** Also gives the stores, in which the plugin keeps notes of its own with each session. */
export async function createController(
  given: ControllerOptions,
  { isGuest = false, prepareLaunch }: Role = {},
): Promise<{ controller: LifecycleController; state: SessionState }> {
  const options = isGuest ? withHostSettings(given) : given;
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
    const isInUse = (key: string): boolean =>
      registry.isShutDown || registry.all.some(({ conversation }) => conversation.key === key);
    await prune(state, { closedBefore: Date.now() - retentionMs, isInUse });
  }

  async function configure(changes: object): Promise<void> {
    const given = parseInput(adjustableOptions.strict(), changes, "options");
    const changed = Object.keys(changes).map((name) => [name, given[name as keyof typeof given]]);
    Object.assign(settings, Object.fromEntries(changed));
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
    containment: containmentOf(prepared),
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
  return { controller, state };
}
