import type { TreeReport } from "../../leases/cleanup/cleanup.ts";
import type { Patience, Tree } from "../../leases/start/tree.ts";
import type { Intent } from "../../leases/store/ending.ts";

const AGENT_GONE: Intent = { cause: "closed", reason: "its agent has gone" };

/** One running agent: its own tree, and those of its terminals. */
export class Launch {
  readonly tree: Tree;
  readonly terminals = new Set<Tree>();
  /** The ACPX record that it serves. A new one-shot session has none until it is open. */
  recordId: string | undefined;
  /** Its session is open, and no longer depends on the operation that launched it. */
  isHandedOver = false;
  canResume = false;
  /** It has closed its output, and is being given time to exit. */
  isLingering = false;

  constructor(tree: Tree, recordId: string | undefined) {
    this.tree = tree;
    this.recordId = recordId;
  }

  get sessionKey(): string {
    return this.tree.lease.sessionKey;
  }

  /** A terminal whose command has exited does not count, whatever that left in the background. */
  get hasRunningTerminal(): boolean {
    return [...this.terminals].some(({ isEnding }) => !isEnding);
  }

  /** Never rejects. The agent's report comes first. */
  async stop(intent: Intent, patience?: Partial<Patience>): Promise<TreeReport[]> {
    const [own, terminals] = [this.tree.stop(intent, patience), this.stopTerminals(intent)];
    return [await own, ...(await terminals)];
  }

  stopTerminals(intent = AGENT_GONE): Promise<TreeReport[]> {
    return Promise.all([...this.terminals].map((terminal) => terminal.stop(intent)));
  }
}
