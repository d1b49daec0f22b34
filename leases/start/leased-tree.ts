import { basename } from "node:path";
import { errorCode, errorMessage } from "../../platform/errors.ts";
import type { ProcessTable } from "../../platform/table.ts";
import type { Limits, LiveProcess, Platform } from "../../platform/types.ts";
import type { GracePeriods } from "../../wrapper/channel.ts";
import { Cleanup, isCleared, type TreeReport } from "../cleanup/cleanup.ts";
import { Ladder } from "../cleanup/ladder.ts";
import { look } from "../cleanup/look.ts";
import { HostedTarget } from "../cleanup/targets.ts";
import { gone } from "../proof/evidence.ts";
import type { Observer } from "../proof/observer.ts";
import { describeEnding, isFailure, type Ending, type Intent } from "../store/ending.ts";
import { isFinished, type AcpxProcessLease } from "../store/lease.ts";
import type { StateDir } from "../store/state-dir.ts";
import { attach } from "./attach.ts";
import { decideEnding, reconcile } from "./conclude.ts";
import { explainErrno, StartError } from "./failure.ts";
import type { SpawnPlan, TreeRequest } from "./request.ts";
import { createHider, type Hide } from "./secrets.ts";
import { countAsStarting, waitToSpawn } from "./spawn-pace.ts";
import { spawnWrapper, type WrapperProcess } from "./wrapper-process.ts";

const CLOSED_OUTPUT: Intent = { cause: "closed", reason: "it closed its output, but did not exit" };

/** What a tree needs of its host. */
export type TreeHost = {
  state: StateDir;
  observer: Observer<Platform>;
  settings: GracePeriods & Limits;
  limiter: {
    admit(tree: LeasedTree, wrapper: WrapperProcess): Promise<void>;
    confirm(tree: LeasedTree): Promise<void>;
    explain(tree: LeasedTree, ending: Ending): Promise<Ending>;
  };
  onSpawned(): void;
  onFinished(tree: LeasedTree): Promise<void>;
};

/** One wrapper that this host starts, from its stored lease to its clean-up. */
export class LeasedTree {
  readonly request: TreeRequest;
  readonly target: HostedTarget;
  /** Takes the command's arguments and variables out of a text. */
  readonly hide: Hide;
  wrapper: WrapperProcess | undefined;
  /** Gives a test of whether a process is the agent itself. Without one, a limit stops the whole tree. */
  findOwn: ((table: ProcessTable) => Promise<(member: LiveProcess) => boolean>) | undefined;
  /** Set once a clean-up has run, even one that could not finish the lease. */
  ending: Ending | undefined;
  #isConfirmed: boolean;
  #intent: Intent | undefined;
  #startFailure: string | undefined;
  #starting: Promise<unknown> | undefined;
  #ladder: Ladder | undefined;
  #stopping: Promise<TreeReport> | undefined;
  readonly #spawned = Promise.withResolvers<undefined>();
  readonly #interrupted = Promise.withResolvers<undefined>();
  readonly #ended = Promise.withResolvers<Ending>();
  readonly #finished = Promise.withResolvers<undefined>();
  readonly #host: TreeHost;
  readonly #plan: SpawnPlan;

  constructor(host: TreeHost, lease: AcpxProcessLease, request: TreeRequest, plan: SpawnPlan) {
    this.#host = host;
    this.#plan = plan;
    this.request = request;
    this.target = new HostedTarget(host.state, lease);
    this.hide = request.hide ?? createHider(request.command, request.env);
    this.#isConfirmed = !request.isService;
  }

  get lease(): AcpxProcessLease {
    return this.target.lease;
  }

  get limits(): Limits {
    return { ...this.#host.settings, ...this.request.limits };
  }

  get periods(): GracePeriods {
    return { ...this.#host.settings, ...this.request.periods };
  }

  /** Resolves once its wrapper is starting, if that ever happens. */
  get spawned(): Promise<unknown> {
    return this.#spawned.promise;
  }

  get ended(): Promise<Ending> {
    return this.#ended.promise;
  }

  /** Later than `ended`, if the first clean-up could not finish the lease. */
  get finished(): Promise<unknown> {
    return this.#finished.promise;
  }

  /** Resolves as soon as its host begins to stop it on purpose. */
  get interrupted(): Promise<unknown> {
    return this.#interrupted.promise;
  }

  get isConfirmed(): boolean {
    return this.#isConfirmed;
  }

  get isEnding(): boolean {
    const isBeingStopped = this.#stopping !== undefined || !!this.wrapper?.reports.stopping;
    return isBeingStopped || this.ending !== undefined || this.#hasExited;
  }

  /** The cause that its ending has, or is going to have. */
  get expectedCause(): Ending["cause"] {
    return (this.ending ?? this.#intent ?? this.#stopRequest())?.cause ?? "exited";
  }

  get stderrTail(): string {
    return this.hide(this.wrapper?.stderrTail ?? "").trim();
  }

  get #hasExited(): boolean {
    const { wrapper, request } = this;
    return !!wrapper && (!wrapper.isRunning || (!!wrapper.reports.exited && !request.linger));
  }

  /** On failure, nothing is left and the lease is finished. */
  async start(): Promise<WrapperProcess> {
    const starting = this.#start();
    this.#starting = starting.catch((error: unknown) => {
      this.#startFailure = errorMessage(error);
      if (this.#intent) return;
      this.#host.state.emit({
        ...this.target.subject,
        type: "refused",
        reason: errorMessage(error),
      });
    });
    return starting.catch(async (error: unknown) => {
      await this.stop(undefined, { eofGraceMs: 0 });
      throw error;
    });
  }

  /** Says that a service is in use, so its end is no longer a failure to start. */
  confirm(): void {
    this.#isConfirmed = true;
  }

  /** Says why it is about to end. The first intent stands, unless the command had ended already. */
  intend(intent: Intent): void {
    if (!this.ending && !this.#hasExited) this.#intent ??= intent;
  }

  /**
   * Never rejects. With no intent, the command is taken to be ending by itself. A clean-up that
   * could not finish the lease can be tried again, and one that is under way can be hurried.
   */
  stop(intent?: Intent, periods?: Partial<GracePeriods>): Promise<TreeReport> {
    if (intent) this.intend(intent);
    if (this.#stopping) this.#hurry(periods);
    else this.#stopping = this.#stop(periods);
    if (intent) this.#interrupted.resolve(undefined);
    return this.#stopping;
  }

  /** Leaves a tree that could not be stopped to the next host, which may be in this very process. */
  async abandon(): Promise<void> {
    if (this.ending) this.#host.state.notes.write(this.lease.leaseId, "stop", this.ending);
    await this.target.amend({ abandonedAt: Date.now() }).catch(() => undefined);
  }

  async #start(): Promise<WrapperProcess> {
    const { request, target, interrupted } = this;
    const { state, observer, limiter } = this.#host;
    await Promise.race([waitToSpawn(), interrupted]);
    if (this.isEnding) throw new StartError("it was stopped before it started");
    const wrapper = await spawnWrapper(this.#plan).catch((error: unknown) => {
      // The only program that has been looked for yet is the wrapper.
      const isAboutFile = ["ENOENT", "EACCES"].includes(errorCode(error) ?? "");
      throw explainErrno(errorCode(error), isAboutFile ? this.#plan : request);
    });
    this.wrapper = wrapper;
    countAsStarting(wrapper.commandStarted);
    this.#spawned.resolve(undefined);
    this.#host.onSpawned();
    void wrapper.exited.then(() => this.stop());

    await limiter.admit(this, wrapper);
    await attach(target, observer.system, { wrapper, request, interrupted });
    await limiter.confirm(this);
    const { fallbackReason } = wrapper.reports.started ?? {};
    if (fallbackReason !== undefined && observer.system.name !== "portable") {
      const reason = `its wrapper uses process groups only, so a daemon can escape: ${fallbackReason}`;
      state.emit({ ...target.subject, type: "problem", reason });
    }
    state.emit({ ...target.subject, type: "opened", lease: this.lease, reason: "it has started" });
    return wrapper;
  }

  async #stop(periods: Partial<GracePeriods> = {}): Promise<TreeReport> {
    const { state, observer } = this.#host;
    const usual = this.periods;
    const isRetry = this.ending !== undefined;
    const { eofGraceMs = isRetry ? 0 : usual.eofGraceMs, graceMs = usual.graceMs } = periods;
    const ladder = (this.#ladder = new Ladder(observer, { eofGraceMs, graceMs }));
    await this.#starting;
    const { wrapper, target } = this;
    const cleanup = new Cleanup(
      target,
      observer.system,
      state.emit,
      wrapper && {
        isRunning: () => wrapper.isRunning,
        exited: wrapper.exited,
        terminate: () => this.#terminate(wrapper),
      },
    );

    if (wrapper?.isRunning) {
      await Promise.all([look(observer, [cleanup]), target.markClosing()]);
      this.#orderPeriods();
      wrapper.stdin?.end();
    } else await wrapper?.exited;
    // A listing would cost a short command more than all else that is done for it.
    const needsNoLook = wrapper?.reports.empty && !cleanup.evidence && !this.request.isService;
    if (needsNoLook) cleanup.verdict = gone("none of its processes is left");
    else await ladder.run([cleanup]);
    if (wrapper && !wrapper.isRunning) await wrapper.exited;
    const { answer, spared } = cleanup.verdict;
    await wrapper?.drain({ isEmpty: answer === "gone", hasSpared: spared.length > 0 });

    const ending = (this.ending ??= await this.#decideEnding(cleanup));
    const wasAsked = !!wrapper && (!!this.#intent || ending.cause === "stopped");
    const result = reconcile(cleanup, wrapper, { wasAsked, isRetry });
    const reason = isCleared(result) ? describeEnding(ending) : result.reason;
    const report = await cleanup.finish({ ...result, ending, reason });
    this.ending = report.ending ?? ending;
    // What kept the lease from being stored, such as a full disk, may well have ended the command.
    if (report.problem && isFailure(ending) && !ending.reason) {
      this.ending = { ...this.ending, reason: `at that time ${report.problem}` };
    }
    if (isFinished(this.lease)) await this.#host.onFinished(this);
    else this.#stopping = undefined;
    this.#ended.resolve(this.ending);
    if (isFinished(this.lease)) this.#finished.resolve(undefined);
    return report;
  }

  #hurry(periods?: Partial<GracePeriods>): void {
    this.#ladder?.shorten(periods);
    this.#orderPeriods();
  }

  /** A wrapper has the usual periods already, and SIGTERM cuts its first wait short. */
  #orderPeriods(): void {
    const usual = this.periods;
    const { eofGraceMs, graceMs } = this.#ladder?.periods ?? usual;
    const isUsual = eofGraceMs <= usual.eofGraceMs && graceMs === usual.graceMs;
    if (!isUsual) this.wrapper?.order({ eofGraceMs, graceMs });
  }

  async #terminate(wrapper: WrapperProcess): Promise<void> {
    const { state, observer } = this.#host;
    const hasOnlyClosedOutput = !this.#hasExited && this.#startFailure === undefined;
    if (hasOnlyClosedOutput) this.#intent ??= this.#stopRequest() ?? CLOSED_OUTPUT;
    if (!(await wrapper.terminate(observer.system))) return;

    const name = basename(this.lease.wrapperPath);
    const root = { pid: wrapper.pid, parentPid: process.pid, name };
    const intent = this.#intent ?? { cause: "closed", reason: this.#startFailure };
    const reason = intent.reason ?? describeEnding(intent);
    const signal = "SIGTERM";
    state.emit({ ...this.target.subject, type: "signalled", process: root, signal, reason });
  }

  async #decideEnding(cleanup: Cleanup): Promise<Ending> {
    const { wrapper, isConfirmed, lease } = this;
    const intent = this.#intent ?? this.#stopRequest();
    const outlivedWrapper =
      cleanup.signalled.includes(lease.adapterPid ?? 0) && !wrapper?.reports.exited;
    const startFailure = this.#startFailure;
    const seen = decideEnding({ wrapper, intent, startFailure, isConfirmed, outlivedWrapper });
    const ending = await this.#host.limiter.explain(this, seen);

    const isUnexpected =
      isFailure(ending) ||
      ending.cause === "stopped" ||
      (ending.cause === "exited" && this.request.isService);
    const text = this.stderrTail;
    if (isUnexpected && !lease.role && text) {
      this.#host.state.notes.write(lease.leaseId, "stderr", { text });
    }
    return ending;
  }

  #stopRequest(): Intent | undefined {
    return this.#host.state.notes.read(this.lease.leaseId, "stop");
  }
}
