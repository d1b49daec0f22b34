import { z } from "zod";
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
import { Acpx } from "./acpx/acpx.ts";
import type { PrepareLaunch } from "./acpx/launch.ts";
import { checkAcpxOptions } from "./acpx/options.ts";
import type { ControllerOptions, LifecycleController } from "./api.ts";
import {
  adjustableOptions,
  OPTION_NAMES,
  readSettings,
  type AdjustableOptions,
} from "./options.ts";
import { createOperations } from "./owners/access.ts";
import { findRow, indexOneShots, listRows } from "./owners/rows.ts";
import { closeSession, createRuntime } from "./runtime.ts";
import { closeOwned } from "./session/owned.ts";
import { Registry } from "./session/registry.ts";
import { SessionRetention } from "./session/retention.ts";
import {
  addSessionStores,
  OWNERS_FOLDER,
  shareSettings,
  withHostSettings,
  type SessionState,
} from "./state.ts";

export async function createLifecycleController(
  options: ControllerOptions,
): Promise<LifecycleController> {
  return (await create(options)).controller;
}

/** For a command that runs beside a host. It obeys that host's settings, and leaves none of its own. */
export async function createGuestController(
  options: ControllerOptions,
): Promise<LifecycleController> {
  return (await create(withHostSettings(options), { isGuest: true })).controller;
}

/** For the plugin, which knows particular agents, and keeps notes of its own with each session. */
export function createGatewayController(
  options: ControllerOptions,
  prepareLaunch?: PrepareLaunch,
): Promise<{ controller: LifecycleController; state: SessionState }> {
  return create(options, { prepareLaunch });
}

async function create(
  options: ControllerOptions,
  { isGuest = false, prepareLaunch }: { isGuest?: boolean; prepareLaunch?: PrepareLaunch } = {},
): Promise<{ controller: LifecycleController; state: SessionState }> {
  const settings = readSettings(options);
  checkAcpxOptions(options);
  const state = addSessionStores(
    await createStateDir(settings.stateDir, settings.onEvent),
    settings,
  );
  warnOfUnknownOptions(options, OPTION_NAMES, state.emit);
  const prepared = await prepareHost(state, settings);
  if (!isGuest) await shareSettings(state, settings);

  const host = new LeaseHost(prepared, [OWNERS_FOLDER]);
  const acpx = await Acpx.create({ state, host, settings, prepareLaunch }, options);
  const registry = new Registry({ state, host, settings, acpx });
  const runtime = createRuntime(state, acpx, registry);
  const retention = new SessionRetention(state, settings, registry);
  await indexOneShots(state);
  const rows = { state, observer: host.observer };

  async function configure(changes: AdjustableOptions): Promise<void> {
    const given = parseInput(adjustableOptions.strict(), changes, "options");
    const changed = Object.keys(changes).map((name) => [name, given[name as keyof typeof given]]);
    Object.assign(settings, Object.fromEntries(changed));
    warnOfUnmetLimits(prepared.platform, changes, state.emit);
    const applied = host.applySettings();
    registry.applySettings();
    retention.applySettings();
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
    closeSession: (input) => closeSession(registry, input),
    async closeOwnedBy(sessionKey, { reason } = {}) {
      const ownerKey = parseInput(z.string().trim().min(1), sessionKey, "session key");
      return closeOwned(state, registry, ownerKey, reason);
    },
    async reapStartupOrphans(input) {
      const report = await host.reap(input);
      if (!input?.dryRun) await retention.run();
      return report;
    },
    verifyOwnedTree: (lease) => verifyOwnedTree(host.observer, lease),
    listLeases: () => state.leases.all(),
    listSessions: () => listRows(rows),
    findSession: (sessionKey) => findRow(rows, sessionKey.trim()),
    sessionsFor: (requester, hostSessions) =>
      createOperations({ ...rows, store: acpx.store, runtime }, requester, hostSessions),
    configure,
    shutdown: () => registry.shutdown(),
  };
  return { controller, state };
}
