import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { mock } from "node:test";
import { Ladder } from "../../leases/cleanup/ladder.ts";
import { reap } from "../../leases/cleanup/reap.ts";
import type { LifecycleEvent } from "../../leases/events.ts";
import { supervisorOptions } from "../../leases/options.ts";
import { observeState } from "../../leases/proof/observer.ts";
import { hashCommand, type AcpxProcessLease } from "../../leases/store/lease.ts";
import { openStateDir } from "../../leases/store/state-dir.ts";
import { GATEWAY_VARIABLE, LEASE_VARIABLE, markOf } from "../../wrapper/protocol.ts";
import { Machine, type Simulated, type Traits } from "./machine.ts";

type LaunchOptions = {
  /** The lease id, which also prefixes the names of its processes. */
  id?: string;
  /** By default, one that has died since. */
  host?: Simulated;
  gatewayInstanceId?: string;
  /** False for a lease that is kept in some other state directory. */
  stored?: boolean;
  root?: Traits;
  adapter?: Traits;
};

/** A simulated machine with a real state directory, and a bystander. One may exist at a time. */
export class World extends Machine {
  readonly events: LifecycleEvent[] = [];
  readonly state = openStateDir(mkdtempSync(join(tmpdir(), "acpx-simulator-")), (event) =>
    this.events.push(event),
  );
  observer = observeState(this, this.state, "gateway");
  readonly settings = supervisorOptions.parse({ stateDir: this.state.path });
  readonly leases: AcpxProcessLease[] = [];
  readonly bystander = this.spawn("bystander", this.init, { ownSession: true });
  #asksWrappers = false;

  constructor() {
    super();
    const { run, sweep } = Ladder.prototype;
    const firstStep = () => (this.#asksWrappers ? run : sweep);
    mock.method(Ladder.prototype, "run", function (cleanups) {
      return firstStep().call(this, cleanups);
    });
    mock.method(performance, "now", () => this.now);
    // Groups are signalled without the back end, and no simulated id may reach the real kernel.
    mock.method(process, "kill", (pid: number, signal: string) => this.#signalGroup(-pid, signal));
  }

  dispose() {
    mock.reset();
    rmSync(this.state.path, { recursive: true });
  }

  /** Does what the controller and the wrapper do to start a session. */
  launch({ id, gatewayInstanceId = "gateway", stored = true, ...options }: LaunchOptions = {}) {
    const named = (role: string) => (id ? `${id}.${role}` : role);
    const host = options.host ?? this.spawn(named("host"), this.init, { ownSession: true });
    const ids = { leaseId: id ?? "lease", gatewayInstanceId };
    const { wrapperRoot } = this.state;
    const wrapperPath = join(wrapperRoot, "build", "acpx-wrapper");
    const argv = [wrapperPath, "--", "/opt/my agent/run", `--say=it's "$5" \\ é`];

    const root = this.spawn(named("root"), host, {
      ...{ ownSession: true, isSubreaper: true, executable: wrapperPath, argv },
      environment: environmentOf(ids),
      origins: [ids.leaseId],
      ...options.root,
    });
    const traits = { ownSession: true, mark: markOf(ids), ...options.adapter };
    const adapter = this.spawn(named("adapter"), root, traits);
    const lease: AcpxProcessLease = {
      ...{ ...ids, sessionKey: named("session"), wrapperRoot, wrapperPath },
      ...{ rootPid: root.pid, rootBirth: root.birth, commandHash: hashCommand(argv) },
      adapterPid: adapter.pid,
      processGroupId: this.isWindows ? undefined : adapter.groupId,
      ...{ realm: this.here, host: { pid: host.pid, birth: host.birth } },
      ...{ startedAt: Date.now(), state: "open" },
    };
    if (stored) this.leases.push(lease);
    if (!options.host) this.exit(host);
    return { host, root, adapter, lease };
  }

  /** A process that has been through a double fork. */
  daemon(name: string, parent: Simulated, traits: Traits = {}) {
    const middle = this.spawn("middle", parent);
    const daemon = this.spawn(name, middle, { ownSession: true, ...traits });
    this.exit(middle);
    return daemon;
  }

  /** Puts a file among the leases, whatever it holds. */
  plant(name: string, text: string) {
    const path = join(this.state.leases.folder, name);
    mkdirSync(this.state.leases.folder, { recursive: true });
    writeFileSync(path, text);
    return path;
  }

  async storeLeases() {
    await Promise.all(this.leases.splice(0).map((lease) => this.state.leases.save(lease)));
  }

  /** In the order of the lease ids. A simulated wrapper tears nothing down, so by default none is asked to. */
  async reap({ asksWrappers = false, ...options } = {}) {
    this.#asksWrappers = asksWrappers;
    await this.storeLeases();
    const leases = await this.state.leases.unfinished();
    leases.sort((a, b) => a.leaseId.localeCompare(b.leaseId));
    return reap(this, leases, options);
  }

  async states() {
    const leases = await this.state.leases.all();
    return Object.fromEntries(leases.map(({ leaseId, state }) => [leaseId, state]));
  }

  #signalGroup(id: number, signal: string) {
    const members = [...this.running.values()].filter(({ groupId }) => groupId === id);
    if (members.length === 0) throw Object.assign(new Error("no such group"), { code: "ESRCH" });
    for (const member of members) this.receive(member, signal);
    return true;
  }
}

export function environmentOf(ids: { leaseId: string; gatewayInstanceId: string }) {
  return { [LEASE_VARIABLE]: ids.leaseId, [GATEWAY_VARIABLE]: ids.gatewayInstanceId };
}

export async function inWorld(body: (world: World) => Promise<unknown>) {
  const world = new World();
  try {
    await body(world);
  } finally {
    world.dispose();
  }
}
