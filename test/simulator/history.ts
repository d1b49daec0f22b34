import * as fc from "fast-check";
import { KEEP_VARIABLE } from "../../wrapper/protocol.ts";
import { ignore, type Simulated } from "./machine.ts";
import { UNMARKED } from "./row.ts";
import type { World } from "./world.ts";

/** Things that can happen at any moment. */
const CHURN = ["fork", "daemonize", "exit", "exit", "stranger", "foreign launch"] as const;
/** Things that write a lease, or decide who is a host, and so come before the reap. */
const SETUP = [...CHURN, "fork", "launch", "hosted launch", "keep", "kill root"] as const;

const stepOf = <Kind extends string>(kinds: readonly Kind[]) =>
  fc.record({
    kind: fc.constantFrom(...kinds),
    who: fc.nat(1000),
    shedsEnvironment: fc.boolean(),
    shedsMark: fc.boolean(),
    ignoresTerm: fc.boolean(),
  });

export const histories = fc.record({
  setup: fc.array(stepOf(SETUP), { minLength: 5, maxLength: 40, size: "max" }),
  /** The reap runs in a process that this one started, or in one that init did. */
  reaperParent: fc.option(fc.nat(1000), { freq: 2 }),
  /** One entry is played before and after each listing, and before each signal. */
  churn: fc.array(fc.array(stepOf(CHURN), { maxLength: 3 }), { maxLength: 40, size: "max" }),
});

/** Plays steps on a machine that gives out the pid which was freed last. */
export class History {
  /** The processes that must live, with their descendants, whoever started them. */
  readonly protectedTops = new Set<Simulated>();
  readonly #everyone: Simulated[] = [];
  readonly #roots: Simulated[] = [];
  readonly #freed: number[] = [];
  readonly #world: World;
  #launches = 0;

  constructor(world: World) {
    this.#world = world;
    const spawn = world.spawn.bind(world);
    const exit = world.exit.bind(world);
    world.exit = (...entries) => {
      this.#freed.push(...entries.map(({ pid }) => pid));
      exit(...entries);
    };
    world.spawn = (name, parent, traits) => {
      const pid = this.#freed.findLast((pid) => world.isFree(pid));
      this.#everyone.push(spawn(name, parent, { pid, ...traits }));
      return this.#everyone.at(-1)!;
    };
  }

  /** The running processes whose pid some other process had before them. */
  get successors() {
    return this.#everyone.filter(
      (entry) =>
        this.#world.isRunning(entry) &&
        this.#everyone.find(({ pid }) => pid === entry.pid) !== entry,
    );
  }

  /** A wrapper starts nothing but its adapter, and so is never picked as a parent. */
  pick(who: number) {
    const running = [...this.#world.running.values()];
    const parents = running.filter((entry) => entry.pid !== 1 && !this.#roots.includes(entry));
    return parents[who % parents.length];
  }

  play({ kind, who, shedsEnvironment, shedsMark, ignoresTerm }) {
    const world = this.#world;
    const actor = this.pick(who);
    const traits = {
      ...(shedsEnvironment && { environment: UNMARKED.environment }),
      ...(shedsMark && { mark: UNMARKED.mark }),
      onTerm: ignoresTerm ? ignore : undefined,
    };
    const actions = {
      fork: () => world.spawn("child", actor, traits),
      daemonize: () => world.daemon("daemon", actor, traits),
      exit: () => actor !== world.self && world.exit(actor),
      stranger: () => world.spawn("stranger", world.init, { ownSession: true }),
      keep() {
        const environment = { ...actor.environment, [KEEP_VARIABLE]: "1" };
        // With the adapter's old pid as its session id, it would pass for part of that session.
        this.protectedTops.add(world.daemon("kept", actor, { environment, pid: undefined }));
      },
      launch: () => this.#launch({ adapter: { onTerm: traits.onTerm } }),
      "hosted launch"() {
        const host = world.daemon("gateway", actor);
        this.protectedTops.add(host);
        this.#launch({ host });
      },
      "foreign launch": () => this.#launch({ gatewayInstanceId: "foreign", stored: false }),
      "kill root": () => world.exit(...this.#roots.slice(who % this.#roots.length).slice(0, 1)),
    };
    actions[kind].call(this);
  }

  #launch(options) {
    this.#roots.push(this.#world.launch({ id: `lease${++this.#launches}`, ...options }).root);
  }
}
