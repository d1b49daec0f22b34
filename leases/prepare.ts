import { isMainThread } from "node:worker_threads";
import { loadPlatform } from "../platform/index.ts";
import type { Place } from "../platform/linux/cgroups/index.ts";
import type { Platform } from "../platform/types.ts";
import { sessionOf } from "../wrapper/keep/index.ts";
import { LEASE_VARIABLE } from "../wrapper/protocol.ts";
import type { Emit } from "./events.ts";
import { findEnforcement, type Enforcement } from "./limits/enforcement.ts";
import { DEFAULT_OOM_SCORE_ADJ, warn, type LeaseSettings } from "./options.ts";
import type { Verified } from "./start/copy.ts";
import {
  installReaper,
  installWrapper,
  type Installed,
  type InstalledWrapper,
} from "./start/install.ts";
import { unwritable } from "./store/files.ts";
import { claimInstanceId } from "./store/instance-id.ts";
import type { AcpxProcessLease } from "./store/lease.ts";
import type { StateDir } from "./store/state-dir.ts";

export type Preparation = {
  state: StateDir;
  settings: LeaseSettings;
  platform: Platform;
  gatewayInstanceId: string;
  /** Who this host is, as each of its leases says. */
  identity: Pick<AcpxProcessLease, "realm" | "host" | "hostThread">;
  /** The session that this process is in, or 0 where there are none. */
  session: number;
  wrapper: InstalledWrapper;
  reaper?: Installed;
  limits: Enforcement;
  /** Where it may make cgroups. */
  place?: Place;
};

/** What holds a host's trees. */
export type Containment = {
  backEnd: Platform["name"];
  /** Set when a stronger back end could not be used. */
  fallbackReason?: string;
  wrapperPath: string;
  /** Set when the wrapper runs on the host's Node. */
  whyNoBinary?: string;
  limits: Enforcement;
};

/** Makes a state directory ready for leases, and finds out who this host is. */
export async function prepareHost(
  state: StateDir,
  settings: LeaseSettings,
  verified?: Verified,
): Promise<Preparation> {
  const platform = await loadPlatform();
  warnOfUnmetLimits(platform, settings, state.emit);
  // A host that an agent started or restarted would be the first to go when memory runs out.
  const isFromAgent = LEASE_VARIABLE in process.env;
  platform.shedOomScore?.([
    DEFAULT_OOM_SCORE_ADJ,
    ...(isFromAgent ? [settings.oomScoreAdj ?? 0] : []),
  ]);
  const [self, realm] = await Promise.all([platform.find(process.pid), platform.realm()]);
  if (!self) throw new Error("This process cannot see itself in the process table.");
  const hostThread = isMainThread ? undefined : platform.thisThread?.();
  const identity = {
    realm,
    host: { pid: self.pid, birth: self.birth },
    ...(hostThread && { hostThread }),
  };

  const gatewayInstanceId = await claimInstanceId(state).catch((error: unknown) => {
    throw unwritable(state.path, error);
  });
  const [programs, enforcement] = await Promise.all([
    installPrograms(state, platform, settings.wrapperPath, verified),
    findEnforcement(platform, settings),
  ]);
  const session = sessionOf(self) ?? 0;
  return {
    state,
    settings,
    platform,
    gatewayInstanceId,
    identity,
    session,
    ...programs,
    ...enforcement,
  };
}

export async function installPrograms(
  { wrapperRoot }: StateDir,
  platform: Platform,
  wrapperPath: string | undefined,
  verified: Verified = {},
): Promise<Pick<Preparation, "wrapper" | "reaper">> {
  const wrapper = await installWrapper({ root: wrapperRoot, verified }, wrapperPath);
  // A Job ends with its wrapper, so on Windows no tree is left for a watchdog to find.
  if (platform.name === "windows") return { wrapper };
  return { wrapper, reaper: await installReaper({ root: wrapperRoot, verified }, wrapper) };
}

export function containmentOf({ platform, wrapper, limits }: Preparation): Containment {
  const { name: backEnd, fallbackReason } = platform;
  return {
    backEnd,
    fallbackReason,
    wrapperPath: wrapper.path,
    whyNoBinary: wrapper.whyNoBinary,
    limits,
  };
}

export function warnOfUnmetLimits(
  { name, abilities }: Platform,
  { oomScoreAdj, maxMemoryBytes }: Partial<LeaseSettings>,
  emit: Emit,
): void {
  if (oomScoreAdj !== undefined && !abilities.oomScore) {
    warn(`oomScoreAdj has no effect with the ${name} back end. Leave it out.`, emit);
  }
  if (maxMemoryBytes !== undefined && !abilities.splitsSharedMemory) {
    const limit = "counts memory that processes share once for each of them";
    warn(`maxMemoryBytes ${limit} with the ${name} back end. Allow for that.`, emit);
  }
}
