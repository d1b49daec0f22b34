import {
  intentOf,
  isFinished,
  type GracePeriods,
  type Hide,
  type Intent,
  type LeasedTree,
  type LeaseHost,
  type TreeReport,
  type TreeRequest,
} from "../../leases/internal.ts";
import { pidExists } from "../../platform/kill.ts";
import type { Message } from "../acpx/messages.ts";
import { Activity } from "./activity.ts";
import { usesCpu } from "./cpu.ts";
import { Engine } from "./engine.ts";

const WORK_IS_OVER = intentOf("closed", "its work was over");
const AGENT_GONE = intentOf("closed", "its agent has gone");

/** One run of an agent's program: its own tree, and those of its terminals. */
export class Agent {
  readonly tree: LeasedTree;
  /** Resolves after the first clean-up of its trees, even one that it survived. */
  readonly concluded: Promise<void>;
  /** What has become of it, in the words of its session's events. */
  fate: "end" | "gone" | "survive" | undefined;
  canResume = false;
  /** It has been sent a prompt, and has not yet answered. */
  hasPrompt = false;
  /** It has closed its output, and is being given time to exit. */
  isLingering = false;
  /** Why its record could not be stored the last time, which ACPX ends an agent for. */
  storeFailure: string | undefined;
  /** Takes its arguments and variables out of a text. */
  hide: Hide = (text) => text;
  /** Called as soon as this host begins to stop it on purpose. */
  onStop: (() => void) | undefined;
  readonly activity = new Activity();
  readonly #engine = new Engine();
  #wasRefusedRelease = false;
  readonly #terminals = new Set<LeasedTree>();
  readonly #host: LeaseHost;
  readonly #onChange: () => void;

  constructor(host: LeaseHost, tree: LeasedTree, onChange: () => void) {
    this.#host = host;
    this.tree = tree;
    this.#onChange = onChange;
    tree.onStop = (intent) => {
      if (intent) this.onStop?.();
      this.fate ??= "end";
      onChange();
    };
    this.concluded = tree.ended.then(() => this.#stopTerminals()).then(() => this.#conclude());
    void Promise.all([this.concluded, tree.finished]).then(() => this.checkOnSurvivor());
    this.noteBusy(true);
  }

  /** A terminal whose command has exited does not count, whatever that left in the background. */
  get hasRunningTerminal(): boolean {
    return [...this.#terminals].some(({ isEnding }) => !isEnding);
  }

  /** It answers, but can do nothing, and a new process could go on with its conversation. */
  get isBroken(): boolean {
    return this.#engine.hasDied && this.canResume;
  }

  usesCpu(watchMs?: number): Promise<boolean> {
    return usesCpu(this.#host, [this.tree, ...this.#terminals], watchMs);
  }

  /** Takes a request or a notification that belongs to no call of the host's. */
  hear(message: Message): void {
    const text = this.activity.hear(message);
    const reason = "its agent wrote between turns";
    if (text) this.#host.state.emit({ ...this.tree.target.subject, type: "output", text, reason });
  }

  /** It has answered a request of the host's. */
  noteAnswer(method: string, error: unknown): void {
    if (this.tree.isConfirmed) this.#engine.noteAnswer(method, error);
  }

  /** The host has answered one of its requests. */
  noteAnswered(id: unknown): void {
    this.activity.noteAnswer(id);
    this.#onChange();
  }

  /** Never rejects. The report on its own tree comes first. */
  async stop(given = WORK_IS_OVER, periods?: Partial<GracePeriods>): Promise<TreeReport[]> {
    const isVague = given === WORK_IS_OVER || (given.cause === "failed-to-start" && !given.reason);
    const intent = isVague && this.storeFailure ? intentOf(given.cause, this.storeFailure) : given;
    const [own, terminals] = [this.tree.stop(intent, periods), this.#stopTerminals(intent)];
    await this.concluded;
    return [await own, ...(await terminals)];
  }

  /** Stores a terminal's lease. The caller must then start its tree. */
  async openTerminal(request: Omit<TreeRequest, "key">): Promise<LeasedTree> {
    const { sessionKey: key, leaseId: partOf } = this.tree.lease;
    const tree = await this.#host.open({ ...request, key, role: "terminal", partOf });
    this.#terminals.add(tree);
    this.#onChange();
    if (this.tree.isEnding) void this.#stopTerminals();
    void tree.ended.then(() => {
      this.#terminals.delete(tree);
      this.#onChange();
    });
    return tree;
  }

  onTerminalExit(): void {
    this.#onChange();
  }

  /** One that cannot resume would lose its conversation. That is said once. */
  mayBeReleased(): boolean {
    if (this.canResume || this.#wasRefusedRelease) return this.canResume;
    this.#wasRefusedRelease = true;
    const reason =
      "its agent cannot load or resume a session, so it is never released for being idle or " +
      "evicted. Close the session to end it.";
    this.#host.state.emit({ ...this.tree.target.subject, type: "refused", reason });
    return false;
  }

  /** For `ps`, which runs in another process. */
  noteBusy(busy: boolean): void {
    const activity = { busy, [busy ? "busySince" : "idleSince"]: Date.now() };
    this.#host.state.notes.write(this.tree.lease.leaseId, "activity", activity);
  }

  noteMemory(): void {
    if (!this.tree.isEnding) void this.#host.limiter.sampler.sample(this.tree);
  }

  checkOnSurvivor(): void {
    if (this.fate === "survive") this.#conclude();
  }

  /** A helper that cannot be stopped is the host's to try again, and holds up no conversation. */
  #conclude(): void {
    const { lease, wrapper } = this.tree;
    const isGone =
      isFinished(lease) || wrapper?.reports.exited || !pidExists(lease.adapterPid ?? 0);
    this.fate = isGone ? "gone" : "survive";
    this.#onChange();
  }

  #stopTerminals(intent: Intent = AGENT_GONE): Promise<TreeReport[]> {
    return Promise.all([...this.#terminals].map((terminal) => terminal.stop(intent)));
  }
}
