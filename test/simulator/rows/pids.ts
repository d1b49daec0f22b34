import { ignore } from "../machine.ts";
import type { Row } from "../row.ts";
import type { World } from "../world.ts";

const LOST = { signals: [], state: "lost", outcome: "gone" } satisfies Partial<Row>;

function deadTree(world: World) {
  const tree = world.launch();
  world.exit(tree.adapter, tree.root);
  return tree;
}

export const PIDS: Row[] = [
  {
    name: "a stranger has the root's pid",
    arrange(world) {
      world.spawn("child", world.spawn("stranger", world.init, { pid: deadTree(world).root.pid }));
    },
    ...LOST,
  },
  {
    name: "another Gateway's wrapper has the root's pid, executable and command",
    arrange(world) {
      const { root, adapter } = deadTree(world);
      const pids = { root: { pid: root.pid }, adapter: { pid: adapter.pid } };
      world.launch({ id: "other", gatewayInstanceId: "other", stored: false, ...pids });
    },
    ...LOST,
  },
  {
    name: "another Gateway's wrapper has the root's pid, and the same lease id",
    arrange(world) {
      const root = { pid: deadTree(world).root.pid };
      world.launch({ gatewayInstanceId: "other", stored: false, root });
    },
    ...LOST,
  },
  {
    name: "a newer session of this Gateway has the root's pid",
    arrange(world) {
      world.launch({ id: "newer", host: world.self, root: { pid: deadTree(world).root.pid } });
    },
    signals: [],
    state: { lease: "lost", newer: "open" },
  },
  {
    name: "a member has the dead root's pid",
    arrange(world) {
      const { root, adapter } = world.launch();
      world.exit(root);
      world.spawn("child", adapter, { pid: root.pid });
    },
    signals: ["TERM adapter", "TERM child"],
    state: "closed",
  },
  ...(["host", "root"] as const).map((role): Row => ({
    name: `the new host has the old ${role}'s pid`,
    arrange(world) {
      world.self = world.spawn("new host", world.init, { pid: deadTree(world)[role].pid });
      world.spawn("child", world.self);
    },
    ...LOST,
  })),
  {
    name: "a stranger takes a member's pid between the listing and the signal",
    arrange(world) {
      const child = world.spawn("child", world.launch().adapter);
      world.afterListing = (count) => {
        if (count > 1) return;
        world.exit(child);
        world.spawn("stranger", world.init, { pid: child.pid });
      };
    },
    signals: ["TERM root", "TERM adapter"],
    state: "closed",
  },
  {
    name: "a stranger takes a member's pid during the grace period",
    arrange(world) {
      const child = world.spawn("child", world.launch({ adapter: { onTerm: ignore } }).adapter);
      world.beforeListing = (count) => {
        if (count === 2) world.spawn("stranger", world.init, { pid: child.pid });
      };
    },
    signals: ["TERM root", "TERM adapter", "TERM child", "KILL adapter"],
    state: "closed",
  },
  {
    name: "the machine has restarted, and the same pids and births have come round",
    arrange(world) {
      world.launch({ host: world.bystander });
      world.here = { ...world.here, boot: "later" };
    },
    ...LOST,
    reason: /restarted/,
  },
  {
    name: "the lease's host could not read the boot id",
    arrange: (world) => (world.launch().lease.realm = { ...world.here, boot: "" }),
    signals: ["TERM root", "TERM adapter"],
    state: "closed",
  },
  ...Object.entries({
    "pid namespace": { namespace: "other" },
    "machine, whose boot id could not be read": { machine: "other", boot: "" },
    machine: { machine: "other", boot: "other" },
  }).map(([place, realm]): Row => ({
    name: `the lease is from another ${place}`,
    arrange: (world) => (world.launch().lease.realm = { ...world.here, ...realm }),
    signals: [],
    state: "open",
    outcome: "left",
  })),
  {
    name: "a lease from another pid namespace does not shield whoever has its root's numbers",
    arrange(world) {
      const child = world.spawn("child", world.launch().adapter);
      const { root, adapter, lease } = world.launch({ id: "other" });
      world.exit(adapter, root);
      lease.realm = { ...world.here, namespace: "other" };
      Object.assign(lease, { rootPid: child.pid, rootBirth: child.birth });
    },
    signals: ["TERM root", "TERM adapter", "TERM child"],
    state: { lease: "closed", other: "open" },
  },
  {
    name: "members with the pids of another lease's dead host and root are not shielded",
    arrange(world) {
      const other = world.launch({ id: "other" });
      world.exit(other.adapter, other.root);
      const { adapter } = world.launch();
      world.spawn("first", adapter, { pid: other.host.pid });
      world.spawn("second", adapter, { pid: other.root.pid });
    },
    signals: ["TERM root", "TERM adapter", "TERM first", "TERM second"],
    state: { lease: "closed", other: "lost" },
  },
  {
    name: "a second lease that claims the same root neither shields it nor signals it",
    arrange: (world) => world.leases.push({ ...world.launch().lease, leaseId: "twin" }),
    signals: ["TERM root", "TERM adapter"],
    state: { lease: "closed", twin: "open" },
  },
  {
    name: "on Windows, an older process that names the root's pid as its parent is not adopted",
    arrange(world) {
      world.isWindows = true;
      const parent = world.spawn("parent");
      world.spawn("elder", parent);
      world.exit(parent);
      world.launch({ root: { pid: parent.pid } });
    },
    signals: ["TERM root", "TERM adapter"],
    state: "closed",
  },
];
