import { loadPlatform } from "../platform/index.ts";
import type { Platform } from "../platform/types.ts";
import { checkAcpxOptions, Engine } from "./acpx/engine.ts";
import { checkHandle } from "./acpx/handles.ts";
import { exposeRuntime } from "./acpx/runtime.ts";
import type { AcpRuntimeHandle } from "./acpx/types.ts";
import type { ControllerOptions, LifecycleController } from "./api.ts";
import { Housekeeper } from "./cleanup/housekeeper.ts";
import { reap, type CleanupReport } from "./cleanup/reap.ts";
import { openState, type Context } from "./context.ts";
import { installWrapper } from "./launch/install.ts";
import { Launches, type Host } from "./launch/launches.ts";
import { claimLegacyTrees, inheritInstanceId } from "./legacy/index.ts";
import { readSettings, type Settings } from "./options.ts";
import { verifyOwnedTree } from "./proof/owned-tree.ts";
import { closeSession, type CloseIntent, type CloseSessionInput } from "./sessions/close.ts";
import { openSession, runDoctor, sessionKeyOf, type EnsureSessionInput } from "./sessions/open.ts";
import { createOperations } from "./sessions/operations.ts";
import { findRow, listRows } from "./sessions/rows.ts";
import { makePrivateFolder, unwritable } from "./state/files.ts";
import { claimInstanceId } from "./state/instance-id.ts";
import { KeyedQueue } from "./timing.ts";

export async function createLifecycleController(
  options: ControllerOptions,
): Promise<LifecycleController> {
  const settings = readSettings(options);
  checkAcpxOptions(options);
  const platform = await loadPlatform();
  const { context, host } = await prepare(settings, platform);

  const launches = new Launches(context, host);
  const engine = new Engine(context, launches, options);
  const services = { context, engine, launches };
  const sessions = new KeyedQueue();
  const housekeeper = new Housekeeper(context, launches, host.wrapper.path);
  let shuttingDown: Promise<void> | undefined;

  async function ensure(input: EnsureSessionInput): Promise<AcpRuntimeHandle> {
    return sessions.run(sessionKeyOf(input), () => openSession(services, input));
  }

  async function close(input: CloseSessionInput, intent?: CloseIntent): Promise<CleanupReport> {
    const { sessionKey } = checkHandle(input.handle);
    intent ??= input.discardPersistentState ? "discard" : "release";
    // By now the session may be a successor's, and this controller's trees are stopped anyway.
    if (shuttingDown) return shuttingDown.then(() => ({ trees: [] }));
    return sessions.run(sessionKey.trim(), () => closeSession(services, input, intent));
  }

  async function stopEverything(): Promise<void> {
    await launches.shutDown();
    // A close that has begun still needs ACPX, to store its result.
    await sessions.drained();
    await engine.acpx.shutdown().finally(() => housekeeper.stop());
  }
  const shutdown = (): Promise<void> => (shuttingDown ??= stopEverything());

  return {
    gatewayInstanceId: context.gatewayInstanceId,
    containment: {
      backEnd: platform.name,
      fallbackReason: platform.fallbackReason,
      wrapperPath: host.wrapper.path,
      whyNoBinary: host.wrapper.whyNoBinary,
    },
    runtime: exposeRuntime(engine, {
      ensureSession: ensure,
      close: (input) => close(input).then(() => undefined),
      prepareFreshSession: (input) => close(input, "reset").then(() => undefined),
      doctor: () => runDoctor(services),
      shutdown,
    }),
    ensureSession: ensure,
    cancelTurn: (handle) => engine.work.cancelTurn(handle),
    closeSession: (input) => close(input),
    async reapStartupOrphans({ dryRun = false } = {}) {
      const [leases, legacy] = [await launches.othersLeases(), await claimLegacyTrees(context)];
      const trees = await Promise.all([
        reap(context, leases, legacy, { dryRun }),
        dryRun ? [] : launches.retry(),
      ]);
      if (!dryRun) await housekeeper.run();
      return { trees: trees.flat() };
    },
    verifyOwnedTree: (lease) => verifyOwnedTree(context, lease),
    listLeases: () => context.leases.all(),
    listSessions: () => listRows(context),
    findSession: (sessionKey) => findRow(context, sessionKey.trim()),
    sessionsFor: (requester, hostSessions) => createOperations(services, requester, hostSessions),
    shutdown,
  };
}

/** Makes the state directory ready, and finds out who this host is. */
async function prepare(
  settings: Settings,
  platform: Platform,
): Promise<{ context: Context; host: Host }> {
  const [self, realm] = await Promise.all([platform.find(process.pid), platform.realm()]);
  if (!self) throw new Error("This process cannot see itself in the process table.");
  const identity = { pid: self.pid, birth: self.birth };

  const cannotWrite = (error: unknown): never => {
    throw unwritable(settings.stateDir, error);
  };
  await makePrivateFolder(settings.stateDir).catch(cannotWrite);
  const state = openState(settings);
  const gatewayInstanceId = await claimInstanceId(state, () => inheritInstanceId(state)).catch(
    cannotWrite,
  );
  const wrapper = await installWrapper(state);
  return {
    context: { ...state, gatewayInstanceId, system: platform },
    host: { identity, realm, wrapper },
  };
}
