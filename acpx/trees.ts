import { intentOf, isFinished } from "../leases/internal.ts";
import type {
  GracePeriods,
  Intent,
  LeasedTree,
  LeaseHost,
  TreeReport,
  TreeRequest,
} from "../leases/internal.ts";
import { pidExists } from "../platform/kill.ts";
import { ActivityNote } from "./activity-note.ts";

const WORK_IS_OVER = intentOf("closed", "its work was over");
const AGENT_GONE = intentOf("closed", "its agent has gone");

/** The processes of one run of an agent: its own tree, and those of its terminals. */
export class AgentTrees {
  readonly own: LeasedTree;
  /** Resolves after the first clean-up of the trees, even if the agent survived it. */
  readonly ended: Promise<void>;
  /** Called whenever the agent may have become busy, idle or gone. */
  readonly onChange: () => void;
  readonly note: ActivityNote;
  #hasEnded = false;
  readonly #terminals = new Set<LeasedTree>();
  readonly #host: LeaseHost;

  constructor(host: LeaseHost, own: LeasedTree, onChange: () => void) {
    this.#host = host;
    this.own = own;
    this.onChange = onChange;
    this.note = new ActivityNote(host.state, own);
    this.ended = own.ended.then(async () => {
      await this.#stopTerminals(AGENT_GONE);
      this.#hasEnded = true;
      onChange();
    });
    void own.finished.then(onChange);
  }

  get terminals(): LeasedTree[] {
    return [...this.#terminals];
  }

  /** A terminal whose command has exited does not count, whatever it left in the background. */
  get hasRunningTerminal(): boolean {
    return this.terminals.some(({ isEnding }) => !isEnding);
  }

  get hasEnded(): boolean {
    return this.#hasEnded;
  }

  /** Only the agent itself counts: a helper that cannot be stopped holds up no conversation. */
  get isGone(): boolean {
    const { lease, wrapper } = this.own;
    if (!this.#hasEnded) return false;
    return isFinished(lease) || !!wrapper?.reports.exited || !pidExists(lease.adapterPid ?? 0);
  }

  /** Never rejects. The report on the agent's own tree comes first. */
  async stop(intent = WORK_IS_OVER, periods?: Partial<GracePeriods>): Promise<TreeReport[]> {
    const stops = [this.own.stop(intent, periods), this.#stopTerminals(intent)];
    await this.ended;
    return (await Promise.all(stops)).flat();
  }

  async openTerminal(request: Omit<TreeRequest, "key">): Promise<LeasedTree> {
    const { sessionKey: key, leaseId: partOf } = this.own.lease;
    const tree = await this.#host.open({ ...request, key, role: "terminal", partOf });
    this.#terminals.add(tree);
    this.onChange();
    if (this.own.isEnding) void tree.stop(AGENT_GONE);
    void tree.ended.then(() => this.#terminals.delete(tree)).then(this.onChange);
    return tree;
  }

  #stopTerminals(intent: Intent): Promise<TreeReport[]> {
    return Promise.all(this.terminals.map((terminal) => terminal.stop(intent)));
  }
}
