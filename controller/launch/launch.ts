import type { ChildProcess } from "node:child_process";
import { errorMessage } from "../../platform/errors.ts";
import { LeaseClaim } from "../cleanup/lease-claim.ts";
import { Pursuit, type TreeReport } from "../cleanup/pursuit.ts";
import { look, recordAlive, sweep } from "../cleanup/sweep.ts";
import type { Context } from "../context.ts";
import { isFinished, type AcpxProcessLease } from "../state/lease.ts";
import { settlesWithin } from "../timing.ts";
import { checkHandshake, takeHandshake } from "./handshake.ts";

const HANDSHAKE_TIMEOUT_MS = 30_000;
/** What the wrapper may need beyond its grace period, to kill its tree and exit. */
const TEARDOWN_MARGIN_MS = 500;
const STDERR_TAIL_CHARS = 2000;

/** One wrapper that this controller started, from its lease to its clean-up. */
export class Launch {
  /** The ACPX record that it serves. A new session has none until it is open. */
  recordId: string | undefined;
  /** ACPX has saved that record with this wrapper's pid. */
  hasSession = false;
  stderrTail = "";
  /** The clean-up that is under way. */
  stopping: Promise<TreeReport> | undefined;
  #child: ChildProcess | undefined;
  #admission: Promise<void> | undefined;
  #lastReport: TreeReport | undefined;
  readonly #exit = Promise.withResolvers<undefined>();
  readonly #claim: LeaseClaim;
  readonly #context: Context;
  readonly #onFinished: () => void;

  constructor(context: Context, lease: AcpxProcessLease, onFinished: () => void) {
    this.#context = context;
    this.#claim = new LeaseClaim(context, lease);
    this.#onFinished = onFinished;
  }

  get lease(): AcpxProcessLease {
    return this.#claim.lease;
  }

  get isRunning(): boolean {
    const child = this.#child;
    return child?.pid !== undefined && child.exitCode === null && child.signalCode === null;
  }

  /** A clean-up has ended without finishing the lease. */
  get isStuck(): boolean {
    return this.#lastReport !== undefined && !isFinished(this.lease);
  }

  /** Takes charge of the spawned wrapper. Rejects if it must not be used. */
  admit(child: ChildProcess, expectHandshake: boolean): Promise<void> {
    this.#child = child;
    child.stdin?.on("error", () => undefined);
    child.stderr?.on("data", (chunk) => {
      this.stderrTail = (this.stderrTail + String(chunk)).slice(-STDERR_TAIL_CHARS);
    });
    // ACPX sets no limit of its own when it reconnects.
    const limit = setTimeout(() => {
      if (!this.hasSession) void this.stop("it opened no session within startupTimeoutMs", 0);
    }, this.#context.settings.startupTimeoutMs).unref();
    child.once("exit", () => {
      clearTimeout(limit);
      this.#exit.resolve(undefined);
      void this.stop("its wrapper exited");
    });
    this.#admission = this.#admit(child, expectHandshake).catch((error: unknown) => {
      this.#context.emit({ ...this.#claim.subject, type: "refused", reason: errorMessage(error) });
      throw error;
    });
    return this.#admission;
  }

  /** Never rejects. A clean-up that could not finish the lease can be tried again. */
  stop(reason: string, eofGraceMs = this.#context.settings.eofGraceMs): Promise<TreeReport> {
    if (this.#lastReport && isFinished(this.lease)) return Promise.resolve(this.#lastReport);
    this.stopping ??= this.#stop(reason, eofGraceMs).then((report) => {
      [this.#lastReport, this.stopping] = [report, undefined];
      if (isFinished(this.lease)) this.#onFinished();
      return report;
    });
    return this.stopping;
  }

  async #admit(child: ChildProcess, expectHandshake: boolean): Promise<void> {
    const { system, settings, emit } = this.#context;
    const timeoutMs = Math.min(HANDSHAKE_TIMEOUT_MS, settings.startupTimeoutMs);
    const line =
      expectHandshake && child.stdout ? takeHandshake(child.stdout, timeoutMs) : undefined;
    // It is awaited below, but may fail before then.
    line?.catch(() => undefined);

    const rootPid = child.pid ?? 0;
    const root = await system.find(rootPid);
    // Until Node has collected the child, nothing else can have its pid.
    await this.#amend({ rootPid, rootBirth: this.isRunning ? root?.birth : undefined });
    if (line) {
      const { adapterPid, processGroupId } = await checkHandshake(await line, this.lease, system);
      await this.#amend({ adapterPid, processGroupId });
    }
    const reason = line ? "its handshake matches" : "it is a probe, which gives no handshake";
    emit({ ...this.#claim.subject, type: "opened", lease: this.lease, reason });
  }

  async #amend(changes: Partial<AcpxProcessLease>): Promise<void> {
    this.#claim.lease = { ...this.lease, ...changes };
    await this.#context.leases.save(this.lease);
  }

  /** The gentlest step first: end of input, then the wrapper's own teardown, then a sweep. */
  async #stop(reason: string, eofGraceMs: number): Promise<TreeReport> {
    await this.#admission?.catch(() => undefined);
    const pursuit = new Pursuit(this.#context, this.#claim);

    if (this.isRunning) {
      await look(this.#context, [pursuit]);
      await recordAlive(pursuit);
      this.#child?.stdin?.end();
      if (!(await settlesWithin(this.#exit.promise, eofGraceMs))) {
        await pursuit.signal("SIGTERM", reason, ({ pid }) => pid === this.lease.rootPid);
        await settlesWithin(
          this.#exit.promise,
          this.#context.settings.graceMs + TEARDOWN_MARGIN_MS,
        );
      }
    } else if (this.#child?.stdin?.writableEnded) {
      pursuit.noteStopped("ACPX closed it");
    }
    await sweep(this.#context, [pursuit]);
    return pursuit.conclude();
  }
}
