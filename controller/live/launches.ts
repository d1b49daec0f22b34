import { reap } from "../../leases/cleanup/reap.ts";
import type { TreeReport } from "../../leases/cleanup/cleanup.ts";
import type { LeaseHost } from "../../leases/host.ts";
import type { TreeRequest } from "../../leases/start/request.ts";
import type { Tree } from "../../leases/start/tree.ts";
import type { Settings } from "../options.ts";
import { IdleAgents } from "./idle.ts";
import { Launch } from "./launch.ts";
import type { Operation } from "./operation.ts";
import { Slots } from "./slots.ts";

/** The agents that this controller runs, and the operations that keep them busy. */
export class Launches {
  readonly host: LeaseHost;
  readonly settings: Settings;
  readonly idle: IdleAgents;
  readonly operations = new Set<Operation>();
  readonly #all = new Set<Launch>();
  /** Those that count toward `maxLiveSessions`. */
  readonly #counted = new Set<Launch>();
  readonly #slots: Slots;

  constructor(host: LeaseHost, settings: Settings) {
    this.host = host;
    this.settings = settings;
    this.idle = new IdleAgents(host, settings);
    this.#slots = new Slots(settings, {
      countLeaving: () => [...this.#counted].filter(({ tree }) => tree.isEnding).length,
      evict: (count) => this.idle.evict(count),
    });
  }

  where(matches: (launch: Launch) => boolean): Launch[] {
    return [...this.#all].filter(matches);
  }

  applySettings(): void {
    this.idle.schedule();
    this.#slots.balance();
  }

  begin(operation: Operation): void {
    this.operations.add(operation);
    operation.launch = this.where((launch) => operation.usesAgentOf(launch.recordId)).findLast(
      ({ tree }) => !tree.isEnding,
    );
    if (operation.launch) this.refresh(operation.launch);
  }

  /** Resolves once all that the operation launched and did not hand over is gone. */
  async end(operation: Operation): Promise<void> {
    const leftovers = operation.finish();
    this.operations.delete(operation);
    if (operation.launch) this.refresh(operation.launch);
    await leftovers;
  }

  /** Called whenever an agent may have become busy or idle. */
  refresh(launch: Launch): void {
    if (!this.#all.has(launch) || launch.tree.isEnding) return;
    const isInUse = [...this.operations].some((operation) =>
      operation.usesAgentOf(launch.recordId),
    );
    this.idle.set(launch, !launch.isHandedOver || isInUse || launch.hasRunningTerminal);
    this.#slots.balance();
  }

  /** Waits for room, and stores an agent's lease. The caller must then start or stop its tree. */
  async open(operation: Operation, request: TreeRequest): Promise<Launch> {
    await this.#outwaitPredecessors(request.key);
    const needsSlot = operation.purpose.kind !== "doctor";
    if (needsSlot) await this.#slots.take(operation);
    const tree = await this.host.open(request).catch((error: unknown) => {
      if (needsSlot) this.#slots.free();
      throw error;
    });

    const launch = new Launch(tree, operation.purpose.recordId);
    this.#all.add(launch);
    if (needsSlot) this.#counted.add(launch);
    for (const each of this.operations) {
      if (each === operation || each.usesAgentOf(launch.recordId)) each.launch = launch;
    }
    this.host.state.notes.write(tree.lease.leaseId, "activity", {
      busy: true,
      busySince: Date.now(),
    });
    void tree.ended.then(() => this.#forget(launch));
    operation.adopt(launch);
    return launch;
  }

  /** Stores a terminal's lease. The caller must then start its tree. */
  async openTerminal(launch: Launch, request: Omit<TreeRequest, "key">): Promise<Tree> {
    const partOf = launch.tree.lease.leaseId;
    const tree = await this.host.open({
      ...request,
      key: launch.sessionKey,
      role: "terminal",
      partOf,
    });
    launch.terminals.add(tree);
    this.refresh(launch);
    if (launch.tree.isEnding) void launch.stopTerminals();
    void tree.ended.then(() => {
      launch.terminals.delete(tree);
      this.refresh(launch);
    });
    return tree;
  }

  /** Stops what a dead host left of a session. */
  async reapSession(sessionKey: string): Promise<TreeReport[]> {
    const leases = await this.host.othersLeases();
    return reap(
      this.host,
      leases.filter((lease) => lease.sessionKey === sessionKey),
      [],
    );
  }

  /** Two adapters must not work on one conversation. */
  async #outwaitPredecessors(sessionKey: string): Promise<void> {
    const leaving = this.where(
      (launch) => launch.sessionKey === sessionKey && launch.tree.isEnding,
    );
    await Promise.all([...leaving.map(({ tree }) => tree.ended), this.reapSession(sessionKey)]);
  }

  async #forget(launch: Launch): Promise<void> {
    await launch.stopTerminals();
    this.#all.delete(launch);
    this.idle.forget(launch);
    if (this.#counted.delete(launch)) this.#slots.free();
  }
}
