import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import type { Platform } from "../platform/types.ts";
import { findDoubted, multiplexersIn, ownWhereabouts } from "../wrapper/keep/index.ts";
import { combineReports, type CleanupReport, type TreeReport } from "./cleanup/cleanup.ts";
import { ExpiryTimer, type OtherExpiry } from "./cleanup/expiry-timer.ts";
import { reap, type ReapOptions } from "./cleanup/reap.ts";
import { Limiter } from "./limits/limiter.ts";
import { DEFAULT_OOM_SCORE_ADJ, readDryRun, type LeaseSettings } from "./options.ts";
import type { Preparation } from "./prepare.ts";
import { earliestBirth } from "./proof/evidence.ts";
import { earliest, Observer } from "./proof/observer.ts";
import { hostIsAlive } from "./proof/verify.ts";
import { channelRequest, wrapCommand, wrapEnvironment, type TreeRequest } from "./start/request.ts";
import { LeasedTree, type TreeHost } from "./start/leased-tree.ts";
import { makePrivateFolder, unwritable } from "./store/files.ts";
import { claimInstanceId } from "./store/instance-id.ts";
import { hashCommand, type AcpxProcessLease } from "./store/lease.ts";
import type { StateDir } from "./store/state-dir.ts";
import { Watchdog } from "./watchdog/watchdog.ts";

const SHUTDOWN = { cause: "shutdown" } as const;

/** Opens leases, and answers for each until it is finished. A supervisor has one, as has a controller. */
export class LeaseHost implements TreeHost {
  readonly state: StateDir;
  /** Read anew each time, so a change needs only a call to `applySettings`. */
  readonly settings: LeaseSettings;
  readonly observer: Observer<Platform>;
  readonly limiter: Limiter;
  #isShutDown = false;
  readonly #id = randomUUID();
  /** Those whose lease is unfinished, by its id. */
  readonly #trees = new Map<string, LeasedTree>();
  readonly #opening = new Set<Promise<LeasedTree>>();
  readonly #prepared: Preparation;
  readonly #expiry: ExpiryTimer;
  readonly #watchdog: Watchdog;

  constructor(prepared: Preparation, ownFolders: string[] = [], otherExpiry?: OtherExpiry) {
    const { state, settings, platform, gatewayInstanceId } = prepared;
    this.#prepared = prepared;
    this.state = state;
    this.settings = settings;
    this.observer = new Observer(platform, {
      gatewayInstanceId,
      wrapperRoot: state.wrapperRoot,
      readLeases: async () => [...(await this.#othersLeases()), ...this.#ownLeases],
    });
    this.limiter = new Limiter(this, this.#trees, prepared);
    this.#watchdog = new Watchdog(state.emit);
    const leftovers = {
      get wrapperPath() {
        return prepared.wrapper.path;
      },
      folders: ownFolders,
    };
    this.#expiry = new ExpiryTimer(this, leftovers, otherExpiry);
    void this.applySettings();
  }

  get #ownLeases(): AcpxProcessLease[] {
    return [...this.#trees.values()].map(({ lease }) => lease);
  }

  applySettings(): Promise<void> {
    if (!this.#isShutDown)
      this.#expiry.start(() => Promise.allSettled([this.#retry(), this.#reapAbandoned()]));
    return this.limiter.applySettings();
  }

  /** Stores a lease. Only then may its tree be started. */
  async open(request: TreeRequest): Promise<LeasedTree> {
    if (this.#isShutDown) throw new Error("The host has shut down, and starts nothing more.");
    const opening = this.#open(request);
    this.#opening.add(opening);
    return opening.finally(() => this.#opening.delete(opening));
  }

  /** Stops what dead hosts left, and what this one could not. Expiry comes after, and delays no signal. */
  async reap(options?: ReapOptions): Promise<CleanupReport> {
    const dryRun = readDryRun(options);
    const reports = await Promise.all([
      reap(this, await this.#othersLeases(), { dryRun }),
      dryRun ? [] : this.#retry(),
    ]);
    if (!dryRun) await this.#expiry.run();
    return combineReports(reports.flat());
  }

  /** The same for the trees of one key, with no expiry. */
  async reapKey(key: string): Promise<TreeReport[]> {
    const leases = (await this.#othersLeases()).filter(({ sessionKey }) => sessionKey === key);
    return (await Promise.all([reap(this, leases), this.#retry(key)])).flat();
  }

  /** The leases of a key that another live host answers for. */
  async hostedElsewhere(key: string): Promise<AcpxProcessLease[]> {
    const leases = (await this.#othersLeases()).filter(({ sessionKey }) => sessionKey === key);
    if (leases.length === 0) return [];
    const detailsSince = earliest(leases.map(earliestBirth));
    const evidence = await this.observer.observe({ detailsSince });
    if (evidence instanceof Error) throw evidence;
    return leases.filter((lease) => hostIsAlive(lease, evidence));
  }

  async shutdown(): Promise<void> {
    this.#isShutDown = true;
    const stopAll = (): Promise<unknown> =>
      Promise.all([...this.#trees.values()].map((tree) => tree.stop(SHUTDOWN)));
    await Promise.all([stopAll(), Promise.allSettled(this.#opening).then(stopAll)]);
    await Promise.all([...this.#trees.values()].map((tree) => tree.abandon()));
    await this.#expiry.stop();
  }

  onSpawned(): void {
    const { reaper } = this.#prepared;
    const { eofGraceMs, graceMs } = this.settings;
    const orders = {
      stateDir: this.state.path,
      controllerId: this.#id,
      periods: { eofGraceMs, graceMs },
    };
    if (reaper) this.#watchdog.post(reaper.command, orders);
  }

  async onFinished(tree: LeasedTree): Promise<void> {
    this.#trees.delete(tree.lease.leaseId);
    this.#expiry.countFinished();
    await this.limiter.onFinished(tree);
    if (this.#trees.size === 0) await this.#watchdog.dismiss();
  }

  async #open(request: TreeRequest): Promise<LeasedTree> {
    const { state, settings } = this;
    const { wrapper, reaper, identity, session } = this.#prepared;
    const cannotWrite = (error: unknown): never => {
      throw unwritable(state.path, error);
    };
    await this.#renewInstanceId().catch(cannotWrite);
    await wrapper.restore();
    await reaper?.restore();

    const command = wrapCommand(wrapper.command, request, settings);
    const leaseId = request.standby?.leaseId ?? randomUUID();
    const cgroup = this.limiter.cgroups.pathFor(leaseId, request);
    const user = ownWhereabouts();
    const caller = request.isForCaller && this.observer.system.survey?.describe(process.ppid);
    const lease: AcpxProcessLease = {
      leaseId,
      gatewayInstanceId: this.observer.gatewayInstanceId,
      sessionKey: request.key,
      wrapperRoot: state.wrapperRoot,
      wrapperPath: wrapper.path,
      rootPid: 0,
      commandHash: hashCommand(command),
      startedAt: Date.now(),
      state: "open",
      ...identity,
      controllerId: this.#id,
      ...(request.role && { role: request.role }),
      ...(request.isInHostsGroup && { hostSession: session }),
      ...(request.shownCwd !== undefined && { cwd: request.shownCwd }),
      ...(request.periods && { periods: request.periods }),
      ...(cgroup !== undefined && { cgroup }),
      keep: settings.keep,
      ...(!settings.keepShared && { keepShared: false }),
      multiplexers: multiplexersIn(request.env),
      user,
      ...(caller && { doubted: findDoubted(user, caller) }),
      oomScoreAdj: settings.oomScoreAdj ?? DEFAULT_OOM_SCORE_ADJ,
    };
    const env = wrapEnvironment(request, lease);
    const tree = new LeasedTree(this, lease, request, {
      command,
      env,
      channel: channelRequest(lease, request, settings, state.notes),
      cwd: request.cwd,
      standby: request.standby,
      stdio: request.stdio ?? [request.role ? "ignore" : "pipe", "pipe", "pipe"],
    });
    // The wrapper makes no folder for its note, which could bring back a deleted state directory.
    await makePrivateFolder(state.notes.folder).catch(() => undefined);
    await state.leases.save(lease).catch(cannotWrite);
    this.#trees.set(lease.leaseId, tree);
    this.limiter.onOpened(tree);
    if (this.#isShutDown) void tree.stop(SHUTDOWN);
    return tree;
  }

  /** The state directory can be deleted under a live host, and another may then name it anew. */
  async #renewInstanceId(): Promise<void> {
    const { state, observer } = this;
    observer.gatewayInstanceId = await claimInstanceId(state, observer.gatewayInstanceId);
  }

  /** The unfinished leases that this host did not open. */
  async #othersLeases(): Promise<AcpxProcessLease[]> {
    const before = new Set(this.#trees.keys());
    const leases = await this.state.leases.unfinished((leaseId) => before.has(leaseId));
    // One of ours may have been stored meanwhile.
    const isOurs = ({ controllerId, host }: AcpxProcessLease): boolean =>
      controllerId === this.#id && isDeepStrictEqual(host, this.#prepared.identity.host);
    return leases.filter((lease) => !isOurs(lease));
  }

  async #reapAbandoned(): Promise<void> {
    await reap(
      this,
      (await this.#othersLeases()).filter(({ abandonedAt }) => abandonedAt),
    );
  }

  /** Tries again where a clean-up could not finish a lease. */
  #retry(key?: string): Promise<TreeReport[]> {
    const stuck = [...this.#trees.values()].filter(
      ({ ending, lease }) => ending && (key ?? lease.sessionKey) === lease.sessionKey,
    );
    return Promise.all(stuck.map((tree) => tree.stop()));
  }
}
