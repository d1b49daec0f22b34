import { LeaseHost } from "../leases/host.ts";
import { parseInput, warnOfUnknownOptions } from "../leases/options.ts";
import { containmentOf, prepareHost, warnOfUnmetLimits } from "../leases/prepare.ts";
import { verifyOwnedTree } from "../leases/proof/owned-tree.ts";
import { createStateDir } from "../leases/store/state-dir.ts";
import { exposeRuntime } from "./acpx/expose.ts";
import { checkAcpxOptions } from "./acpx/options.ts";
import { LeasedRuntime } from "./acpx/runtime.ts";
import type { ControllerOptions, LifecycleController } from "./api.ts";
import { Launches } from "./live/launches.ts";
import {
  adjustableOptions,
  OPTION_NAMES,
  readSettings,
  type AdjustableOptions,
} from "./options.ts";
import { runDoctor } from "./sessions/open.ts";
import { createOperations } from "./sessions/operations.ts";
import { findRow, listRows } from "./sessions/rows.ts";
import { Sessions } from "./sessions/sessions.ts";
import {
  addSessionStores,
  findUnleased,
  OWNERS_FOLDER,
  shareSettings,
  withHostSettings,
} from "./state.ts";

export function createLifecycleController(
  options: ControllerOptions,
): Promise<LifecycleController> {
  return create(options, false);
}

/** For a command that runs beside a host. It obeys that host's settings, and leaves none of its own. */
export async function createGuestController(
  options: ControllerOptions,
): Promise<LifecycleController> {
  return create(withHostSettings(options), true);
}

async function create(options: ControllerOptions, isGuest: boolean): Promise<LifecycleController> {
  const settings = readSettings(options);
  checkAcpxOptions(options);
  const state = addSessionStores(
    await createStateDir(settings.stateDir, settings.onEvent),
    settings,
  );
  warnOfUnknownOptions(options, OPTION_NAMES, state.emit);
  const prepared = await prepareHost(state, settings, state.unleased?.inheritId);
  if (!isGuest) await shareSettings(state, settings);

  const host = new LeaseHost(prepared, [OWNERS_FOLDER]);
  const launches = new Launches(host, settings);
  const runtime = await LeasedRuntime.create(state, launches, options);
  const sessions = new Sessions(state, launches, runtime);
  const rows = { state, observer: host.observer };

  async function configure(changes: AdjustableOptions): Promise<void> {
    const given = parseInput(adjustableOptions.strict(), changes, "options");
    const changed = Object.keys(changes).map((name) => [name, given[name as keyof typeof given]]);
    Object.assign(settings, Object.fromEntries(changed));
    warnOfUnmetLimits(prepared.platform, changes, state.emit);
    host.applySettings();
    launches.applySettings();
    if (!isGuest) await shareSettings(state, settings);
  }

  return {
    get gatewayInstanceId() {
      return host.observer.gatewayInstanceId;
    },
    containment: containmentOf(prepared),
    runtime: exposeRuntime(runtime, {
      ensureSession: (input) => sessions.ensure(input),
      close: (input) => sessions.close(input).then(() => undefined),
      prepareFreshSession: (input) => sessions.close(input, "reset").then(() => undefined),
      doctor: () => runDoctor(launches, runtime),
      shutdown: () => sessions.shutdown(),
    }),
    ensureSession: (input) => sessions.ensure(input),
    cancelTurn: (handle) => runtime.turns.cancelTurn(handle),
    closeSession: (input) => sessions.close(input),
    closeOwnedBy: (sessionKey, input) => sessions.closeOwnedBy(sessionKey, input),
    reapStartupOrphans: (input = {}) => host.reap(findUnleased(state, host.observer, input), input),
    verifyOwnedTree: (lease) => verifyOwnedTree(host.observer, lease),
    listLeases: () => state.leases.all(),
    listSessions: () => listRows(rows),
    findSession: (sessionKey) => findRow(rows, sessionKey.trim()),
    sessionsFor: (requester, hostSessions) =>
      createOperations(rows, runtime, requester, hostSessions),
    configure,
    shutdown: () => sessions.shutdown(),
  };
}
