import { ignore, type Simulated } from "../machine.ts";
import { times, UNMARKED, type Row } from "../row.ts";

export const TREES: Row[] = [
  {
    name: "a start-up orphan of wrapper, adapter and grandchild is stopped children first",
    arrange: (world) => world.spawn("grandchild", world.launch().adapter),
    signals: ["TERM root", "TERM adapter", "TERM grandchild"],
    state: "closed",
    outcome: "stopped",
    reason: /wrapper is still running/,
  },
  {
    name: "a stale lease with no process is lost",
    arrange(world) {
      const { root, adapter } = world.launch();
      world.exit(adapter, root);
    },
    signals: [],
    state: "lost",
    outcome: "gone",
  },
  {
    name: "a lease that was left closing is taken up again",
    arrange: (world) => (world.launch().lease.state = "closing"),
    signals: ["TERM root", "TERM adapter"],
    state: "closed",
  },
  {
    name: "a lease that never got its wrapper is lost once its host is gone",
    arrange(world) {
      const { root, adapter, lease } = world.launch();
      world.exit(adapter, root);
      Object.assign(lease, { rootPid: 0, rootBirth: undefined, processGroupId: undefined });
    },
    signals: [],
    state: "lost",
  },
  {
    name: "a wrapper whose pid was never stored is found by its environment",
    arrange(world) {
      const unknown = { rootBirth: undefined, adapterPid: undefined, processGroupId: undefined };
      Object.assign(world.launch().lease, { rootPid: 0, ...unknown });
    },
    signals: ["TERM root", "TERM adapter"],
    state: "closed",
  },
  {
    name: "the adapter has exited and a grandchild stays in its group",
    arrange(world) {
      const { adapter } = world.launch();
      world.spawn("grandchild", adapter, UNMARKED);
      world.exit(adapter);
    },
    signals: ["TERM root", "TERM grandchild"],
    state: "closed",
  },
  {
    name: "with wrapper and adapter gone, one proven grandchild vouches for the group",
    arrange(world) {
      const { root, adapter } = world.launch();
      world.spawn("proven", adapter);
      world.spawn("below", world.spawn("bare", adapter, UNMARKED), { ownSession: true });
      world.exit(adapter, root);
    },
    signals: ["TERM proven", "TERM bare", "TERM below"],
    state: "closed",
    reason: /wrapper died/,
  },
  {
    name: "with the wrapper gone, a daemon is proven by its mark alone, or its environment alone",
    arrange(world) {
      const { root, adapter } = world.launch();
      world.daemon("marked", adapter, { environment: {} });
      world.daemon("named", adapter, { mark: undefined });
      world.exit(adapter, root);
    },
    signals: ["TERM marked", "TERM named"],
    state: "closed",
  },
  {
    name: "a member that was proven only by descent stays proven when its parent dies",
    arrange(world) {
      const traits = { ...UNMARKED, ownSession: true, onTerm: ignore };
      world.spawn("stubborn", world.launch().adapter, traits);
    },
    signals: ["TERM root", "TERM adapter", "TERM stubborn", "KILL stubborn"],
    state: "closed",
  },
  {
    name: "a stopped child is continued, so that it can act on SIGTERM",
    arrange: (world) => world.spawn("child", world.launch().adapter, { stopped: true }),
    signals: ["TERM root", "TERM adapter", "TERM child", "CONT child"],
    state: "closed",
  },
  {
    name: "a member that exits within the grace period gets no SIGKILL",
    arrange(world) {
      const { adapter } = world.launch({ adapter: { onTerm: ignore } });
      world.afterListing = (count) => count === 2 && world.exit(adapter);
    },
    signals: ["TERM root", "TERM adapter"],
    state: "closed",
  },
  {
    name: "all leases share one grace period",
    arrange(world) {
      for (const id of ["a", "b"]) world.launch({ id, adapter: { onTerm: ignore } });
    },
    signals: [
      ...["TERM a.root", "TERM a.adapter", "TERM b.root", "TERM b.adapter"],
      ...["KILL a.adapter", "KILL b.adapter"],
    ],
    state: { a: "closed", b: "closed" },
  },
  {
    name: "a child that forks when it gets SIGTERM leaves nothing",
    arrange(world) {
      const { adapter } = world.launch();
      adapter.onTerm = () => {
        world.daemon("heir", adapter, { environment: {} });
        world.exit(adapter);
      };
    },
    signals: ["TERM root", "TERM adapter", "KILL heir"],
    state: "closed",
  },
  {
    name: "a process that forks and exits while we look is caught up with",
    arrange(world) {
      const { root, adapter } = world.launch();
      world.exit(root);
      let runner: Simulated = adapter;
      world.afterListing = (count) => {
        if (count > 5) return;
        const previous = runner;
        runner = world.spawn(`runner${count}`, previous);
        world.exit(previous);
      };
    },
    signals: ["KILL runner5"],
    state: "closed",
  },
  ...(["denied", "stuck"] as const).map((immune): Row => ({
    name: `a process that cannot be killed (${immune}) is reported, and its lease stays closing`,
    arrange: (world) => world.spawn("immune", world.launch().adapter, { immune }),
    signals: ["TERM root", "TERM adapter", "TERM immune", ...times(5, "KILL immune")],
    state: "closing",
    outcome: "incomplete",
    survivors: ["immune"],
  })),
  {
    name: "zombies that pid 1 never collects count as gone",
    arrange(world) {
      world.collectsZombies = false;
      world.spawn("grandchild", world.launch().adapter);
    },
    signals: ["TERM root", "TERM adapter", "TERM grandchild"],
    state: "closed",
  },
  {
    name: "a root that is slow to finish exiting is waited for",
    arrange(world) {
      const { root } = world.launch();
      root.onTerm = () => (root.exiting = true);
    },
    signals: ["TERM root", "TERM adapter", "KILL root"],
    state: "closed",
  },
  {
    name: "a root that is on its way out, with blank details, casts no doubt on its tree",
    arrange: (world) => world.launch({ root: { exiting: true } }),
    signals: ["TERM adapter"],
    state: "closed",
  },
  {
    name: "a root that has cleared its tree and is on its way out is no leftover, though marked",
    arrange(world) {
      const { root, adapter } = world.launch();
      world.exit(adapter);
      Object.assign(root, { exiting: true, mark: adapter.mark });
    },
    signals: [],
    state: "lost",
    outcome: "gone",
  },
  {
    name: "a marked daemon whose main thread has ended is stopped, though it has the root's old pid",
    arrange(world) {
      const { root, adapter } = world.launch();
      world.exit(root);
      world.daemon("daemon", adapter, { pid: root.pid, exiting: true });
      world.exit(adapter);
    },
    signals: ["TERM daemon"],
    state: "closed",
  },
];
