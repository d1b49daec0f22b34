import { AsyncLocalStorage } from "node:async_hooks";
import { randomUUID } from "node:crypto";
import type { Command, ProcessIdentity, Realm } from "../../platform/types.ts";
import {
  GATEWAY_VARIABLE,
  KEEP_VARIABLE,
  LEASE_VARIABLE,
  wrapperArguments,
} from "../../wrapper/protocol.ts";
import type { TreeReport } from "../cleanup/pursuit.ts";
import type { Context } from "../context.ts";
import { unwritable } from "../state/files.ts";
import { hashCommand, type AcpxProcessLease } from "../state/lease.ts";
import type { InstalledWrapper } from "./install.ts";
import { Launch } from "./launch.ts";

export type Host = {
  identity: ProcessIdentity;
  realm: Realm;
  wrapper: InstalledWrapper;
};

/** What to spawn in place of the adapter. An undefined variable is removed. */
export type SpawnPlan = {
  command: Command;
  environment: Record<string, string | undefined>;
  detached: boolean;
};

/** One thing that ACPX was asked to do, and the launches that it made for it. */
export type Errand = {
  recordId?: string;
  launches: Launch[];
  /** Nobody waits for it any more, so it must launch nothing. */
  isAbandoned?: boolean;
};

/** The launches whose leases this controller has opened and not yet finished. */
export class Launches {
  /** Called each time a lease is finished. */
  onFinished = (): void => undefined;
  readonly #unfinished = new Set<Launch>();
  readonly #errand = new AsyncLocalStorage<Errand>();
  #isShutDown = false;
  readonly #context: Context;
  readonly #host: Host;

  constructor(context: Context, host: Host) {
    this.#context = context;
    this.#host = host;
  }

  where(matches: (launch: Launch) => boolean): Launch[] {
    return [...this.#unfinished].filter(matches);
  }

  /** Runs a step, and puts down to the errand each launch that the step itself causes. */
  track<T>(errand: Errand, step: () => T): T {
    return this.#errand.run(errand, step);
  }

  /** The unfinished leases that this controller did not open. */
  async othersLeases(): Promise<AcpxProcessLease[]> {
    const before = [...this.#unfinished];
    const leases = await this.#context.leases.unfinished();
    const own = new Set([...before, ...this.#unfinished].map(({ lease }) => lease.leaseId));
    return leases.filter(({ leaseId }) => !own.has(leaseId));
  }

  /** Tries again where a clean-up could not finish a lease. */
  retry(): Promise<TreeReport[]> {
    return Promise.all(
      this.where(({ isStuck }) => isStuck).map((launch) => launch.stop("it is unfinished")),
    );
  }

  shutDown(): Promise<TreeReport[]> {
    this.#isShutDown = true;
    return Promise.all(
      [...this.#unfinished].map((launch) => launch.stop("the host is shutting down")),
    );
  }

  /** Stores the lease. Only then may the plan be spawned. */
  async open(
    sessionKey: string,
    adapter: Command,
    handshake: boolean,
  ): Promise<{ launch: Launch; plan: SpawnPlan }> {
    const { gatewayInstanceId, wrapperRoot, stateDir, leases, settings } = this.#context;
    // Two adapters must not work on one conversation.
    const predecessors = this.where(({ lease }) => lease.sessionKey === sessionKey);
    await Promise.all(predecessors.flatMap(({ stopping }) => stopping ?? []));
    const early = this.#refusal();
    if (early) throw early;

    const { identity: host, realm, wrapper } = this.#host;
    const { graceMs, keep } = settings;
    const command: Command = [
      ...wrapper.command,
      ...wrapperArguments({ graceMs, keep, parentPid: host.pid, handshake, command: adapter }),
    ];
    const lease: AcpxProcessLease = {
      leaseId: randomUUID(),
      gatewayInstanceId,
      sessionKey,
      wrapperRoot,
      wrapperPath: wrapper.path,
      rootPid: 0,
      commandHash: hashCommand(command),
      startedAt: Date.now(),
      state: "open",
      realm,
      host,
      keep,
    };
    await wrapper.restore();
    await leases.save(lease).catch((error: unknown) => {
      throw unwritable(stateDir, error);
    });

    const launch: Launch = new Launch(this.#context, lease, () => {
      this.#unfinished.delete(launch);
      this.onFinished();
    });
    this.#unfinished.add(launch);
    const errand = this.#errand.getStore();
    errand?.launches.push(launch);
    launch.recordId = errand?.recordId;
    const late = this.#refusal();
    if (late) {
      await launch.stop("it was never spawned");
      throw late;
    }

    const environment = {
      [LEASE_VARIABLE]: lease.leaseId,
      [GATEWAY_VARIABLE]: gatewayInstanceId,
      // A host that was itself started to be kept must not pass that on to every agent.
      ...(KEEP_VARIABLE in process.env && { [KEEP_VARIABLE]: undefined }),
    };
    // Detached, the wrapper survives whatever hits the host's group, or on Windows libuv's Job.
    return { launch, plan: { command, environment, detached: true } };
  }

  #refusal(): Error | undefined {
    if (this.#isShutDown) return new Error("The controller is shut down. Create a new one.");
    if (!this.#errand.getStore()?.isAbandoned) return undefined;
    return new Error("The session was closed, or took too long to open. Open it again.");
  }
}
