import { ProcessTable, isEarlier } from "../../platform/table.ts";
import type { ListQuery, ProcessIdentity, ProcessSystem } from "../../platform/types.ts";

/** What one listing costs on the machine's clock, so that no run depends on real time. */
const LISTING_MS = 500;

export type Simulated = ProcessIdentity & {
  name: string;
  parentPid: number;
  groupId?: number;
  sessionId?: number;
  executable?: string;
  argv?: string[];
  environment?: Record<string, string>;
  mark?: string;
  /** The ground truth, which no listing shows: the lease that started it, then any that adopted it. */
  origins?: string[];
  isSubreaper?: boolean;
  stopped?: boolean;
  exiting?: boolean;
  /** Left out of listings, as under `hidepid`. */
  hidden?: boolean;
  /** Another user's, or stuck in the kernel. */
  immune?: "denied" | "stuck";
  /** By default it exits. */
  onTerm?: () => void;
};

export type Traits = Partial<Simulated> & { ownSession?: boolean };

export const ignore = () => undefined;

/** A kernel in miniature: inheritance, adoption, pid reuse and signals. */
export class Machine implements ProcessSystem {
  /** Every signal that was asked for and found its target, as "TERM name". */
  readonly signals: string[] = [];
  readonly running = new Map<number, Simulated>();
  readonly zombies: Simulated[] = [];
  readonly init: Simulated;
  self: Simulated;
  here = { machine: "machine", boot: "boot", namespace: "namespace" };
  now = 0;
  listings = 0;
  /** Windows: no groups, sessions, marks or readable environments, and no adoption. */
  isWindows = false;
  collectsZombies = true;
  /** May change the machine, or throw. False means that the listing did not settle. */
  beforeListing: (count: number) => unknown = ignore;
  afterListing: (count: number) => unknown = ignore;
  beforeDelivery: (target: ProcessIdentity) => unknown = ignore;
  onSignal: (target: Simulated, signal: string) => unknown = ignore;
  #ticks = 0;
  #lastPid = 100;

  constructor() {
    this.init = { name: "init", pid: 1, birth: "0", parentPid: 0, groupId: 1, sessionId: 1 };
    this.running.set(1, this.init);
    this.self = this.spawn("self", this.init, { ownSession: true });
  }

  spawn(name: string, parent = this.init, { ownSession, ...traits }: Traits = {}): Simulated {
    const { groupId, sessionId, environment = {}, mark, origins } = parent;
    const pid = traits.pid ?? ++this.#lastPid;
    if (!this.isFree(pid)) throw new Error(`pid ${pid} is in use, so ${name} cannot have it`);
    const child = {
      ...{ name, executable: `/bin/${name}`, argv: [name], environment, mark, origins },
      ...(ownSession ? { groupId: pid, sessionId: pid } : { groupId, sessionId }),
      ...{ birth: String(++this.#ticks), parentPid: parent.pid, ...traits, pid },
    };
    this.running.set(pid, child);
    return child;
  }

  /** A number is not reused while it names a process, a group or a session. */
  isFree(pid: number): boolean {
    const holders = [...this.running.values(), ...this.zombies];
    return !holders.some((entry) => [entry.pid, entry.groupId, entry.sessionId].includes(pid));
  }

  isRunning(entry: Simulated): boolean {
    return this.running.get(entry.pid) === entry;
  }

  ancestorsOf(entry: Simulated): Simulated[] {
    const parent = this.running.get(entry.parentPid);
    return parent ? [parent, ...this.ancestorsOf(parent)] : [];
  }

  exit(...entries: Simulated[]): void {
    for (const entry of entries.filter((entry) => this.isRunning(entry))) {
      this.running.delete(entry.pid);
      if (!this.collectsZombies) this.zombies.push(entry);
      if (this.isWindows) continue;
      const adopter = this.ancestorsOf(entry).find(({ isSubreaper }) => isSubreaper) ?? this.init;
      for (const child of this.#childrenOf(entry)) {
        child.parentPid = adopter.pid;
        this.#handOver(child, adopter.origins ?? []);
      }
    }
  }

  realm = async () => this.here;
  usage = async () => new Map();
  timeOf = (birth: string) => Number(birth);
  find = async (pid: number) => this.snapshot().at(pid);

  async list(query: ListQuery = {}) {
    this.now += LISTING_MS;
    const settled = this.beforeListing(++this.listings) !== false;
    const table = this.snapshot(query, settled);
    this.afterListing(this.listings);
    return table;
  }

  snapshot({ detailsSince }: ListQuery = {}, settled = true) {
    const visible = [...this.running.values()].filter(({ hidden }) => !hidden);
    const entries = visible.map((entry) => {
      const { pid, birth, parentPid, name, groupId, sessionId, stopped, exiting } = entry;
      const isDetailed = detailsSince !== undefined && !isEarlier(birth, detailsSince);
      const details = isDetailed ? this.#detailsOf(entry) : undefined;
      const ids = this.isWindows ? {} : { groupId, sessionId };
      return { pid, birth, parentPid, name, ...ids, stopped, exiting, details };
    });
    return new ProcessTable(entries, this.self.pid, settled);
  }

  async deliver({ pid, birth }: ProcessIdentity, signal: string) {
    this.beforeDelivery({ pid, birth });
    const target = this.running.get(pid);
    return target?.birth === birth ? this.receive(target, signal) : "gone";
  }

  receive(target: Simulated, signal: string) {
    this.signals.push(`${signal.slice(3)} ${target.name}`);
    this.onSignal(target, signal);
    if (target.immune) return target.immune === "denied" ? "denied" : "sent";
    if (signal === "SIGKILL") this.exit(target);
    // A stopped process acts on its pending SIGTERM once it is continued.
    else if (signal === (target.stopped ? "SIGCONT" : "SIGTERM")) {
      target.stopped = false;
      if (target.onTerm) target.onTerm();
      else this.exit(target);
    }
    return "sent";
  }

  #childrenOf({ pid }: Simulated) {
    return [...this.running.values()].filter(({ parentPid }) => parentPid === pid);
  }

  /** What a dead inner wrapper leaves falls to the wrapper around it. A live one keeps its own. */
  #handOver(entry: Simulated, origins: string[]) {
    if (entry.isSubreaper) return;
    entry.origins = [...new Set([...(entry.origins ?? []), ...origins])];
    for (const child of this.#childrenOf(entry)) this.#handOver(child, origins);
  }

  #detailsOf({ executable, argv, environment, mark, exiting }: Simulated) {
    // The rest goes with its memory, but a limit shows to the end.
    if (exiting) return { mark };
    if (this.isWindows) return { executable };
    const pairs = environment && Object.entries(environment).map((pair) => pair.join("="));
    return { executable, argv, mark, environment: pairs };
  }
}
