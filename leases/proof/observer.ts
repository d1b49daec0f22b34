import { isEarlier } from "../../platform/table.ts";
import type { ListQuery, ProcessSystem } from "../../platform/types.ts";
import { describeFailure } from "../store/files.ts";
import type { AcpxProcessLease } from "../store/lease.ts";
import type { StateDir } from "../store/state-dir.ts";
import type { Evidence } from "./evidence.ts";

export type Query = ListQuery & {
  detailsSince: string;
  /** Every unfinished lease, if the caller has just read them. */
  leases?: readonly AcpxProcessLease[];
};

type Source = Pick<Evidence, "gatewayInstanceId" | "wrapperRoot"> & {
  readLeases(): Promise<AcpxProcessLease[]>;
};

/** Gathers evidence. Those who ask at once share a listing, which begins after all have asked. */
export class Observer<System extends ProcessSystem = ProcessSystem> {
  readonly system: System;
  gatewayInstanceId: string;
  readonly #source: Source;
  #latest: Promise<unknown> = Promise.resolve();
  #next: { queries: Query[]; evidence: Promise<Evidence | Error> } | undefined;

  constructor(system: System, source: Source) {
    this.system = system;
    this.gatewayInstanceId = source.gatewayInstanceId;
    this.#source = source;
  }

  /** Resolves to an error, which supports no verdict, if any part cannot be read. */
  observe(query: Query): Promise<Evidence | Error> {
    if (!this.#next) {
      const queries: Query[] = [];
      const evidence = this.#latest.then(() => {
        this.#next = undefined;
        return this.#gather(queries.reduce(merge));
      });
      [this.#next, this.#latest] = [{ queries, evidence }, evidence.then(() => undefined)];
    }
    this.#next.queries.push(query);
    return this.#next.evidence;
  }

  async #gather(query: Query): Promise<Evidence | Error> {
    const { system, gatewayInstanceId } = this;
    const { wrapperRoot } = this.#source;
    try {
      const realm = await system.realm();
      const leases = query.leases ?? (await this.#source.readLeases());
      const endedThreads = await this.#findEndedThreads(leases);
      // The table comes last, so that it is fresh when signals follow.
      const table = await system.list(query);
      const { survey } = system;
      return { gatewayInstanceId, wrapperRoot, realm, leases, endedThreads, table, survey };
    } catch (error) {
      return new Error(`the processes could not be listed: ${describeFailure(error)}`);
    }
  }

  async #findEndedThreads(leases: readonly AcpxProcessLease[]): Promise<Set<string>> {
    const ended = new Set<string>();
    for (const { leaseId, hostThread } of leases) {
      if (!hostThread) continue;
      if ((await this.system.find(hostThread.pid))?.birth !== hostThread.birth) ended.add(leaseId);
    }
    return ended;
  }
}

/** For a process that has opened no lease itself. */
export function observeState<System extends ProcessSystem>(
  system: System,
  { wrapperRoot, leases }: StateDir,
  gatewayInstanceId: string,
  readLeases = (): Promise<AcpxProcessLease[]> => leases.unfinished(),
): Observer<System> {
  return new Observer(system, { gatewayInstanceId, wrapperRoot, readLeases });
}

function merge(a: Query, b: Query): Query {
  return { detailsSince: earliest([a.detailsSince, b.detailsSince]) };
}

export function earliest(births: string[]): string {
  return births.reduce((a, b) => (isEarlier(a, b) ? a : b), births[0] ?? "0");
}
