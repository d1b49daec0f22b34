import assert from "node:assert/strict";
import { test } from "node:test";
import { tearDown } from "../../wrapper/teardown.ts";
import { Tree } from "../../wrapper/tree.ts";
import { ignore } from "./machine.ts";
import { inWorld } from "./world.ts";

/** What a subreaper sees: everything below it. */
function containerOf(world, root, adapter) {
  const isMember = ({ pid }) => world.ancestorsOf(world.running.get(pid)).includes(root);
  return {
    adapterPid: adapter.pid,
    groupId: adapter.groupId,
    exited: new Promise(ignore),
    isEmpty: () => ![...world.running.values()].some(isMember),
    async list() {
      const table = await world.list({ detailsSince: root.birth });
      return { table, members: table.all.filter(isMember) };
    },
    changed: async () => void (world.now += 100),
  };
}

const ROWS = [
  { name: "a polite tree needs no SIGKILL", arrange: ignore, signals: ["TERM adapter"] },
  {
    name: "it reaches SIGKILL for a grandchild that outlives the adapter",
    arrange: (world, adapter) => world.spawn("grandchild", adapter, { onTerm: ignore }),
    signals: ["TERM adapter", "TERM grandchild", "CONT grandchild", "KILL grandchild"],
  },
  {
    name: "it reaches SIGKILL for a daemon outside the group",
    arrange: (world, adapter) => world.daemon("daemon", adapter, { onTerm: ignore }),
    signals: ["TERM adapter", "TERM daemon", "KILL daemon"],
  },
  {
    name: "a stranger that gets the emptied group's id is not signalled",
    arrange(world, adapter) {
      world.daemon("daemon", adapter, { onTerm: ignore });
      world.beforeListing = (count) => {
        if (count === 2)
          world.spawn("stranger", world.init, { pid: adapter.pid, ownSession: true });
      };
    },
    signals: ["TERM adapter", "TERM daemon", "KILL daemon"],
  },
];

for (const { name, arrange, signals } of ROWS) {
  test(`when the wrapper's parent dies, ${name}`, () =>
    inWorld(async (world) => {
      const { root, adapter } = world.launch();
      const reaper = world.self;
      arrange(world, adapter);

      world.self = root;
      const container = containerOf(world, root, adapter);
      const haste = { signal: "SIGTERM", hurried: Promise.resolve() };
      await tearDown(new Tree(world, container, {}), haste, { graceMs: 1000 });
      assert.ok(container.isEmpty());
      world.exit(root);
      world.self = reaper;
      await world.reap();

      assert.deepEqual(world.signals, signals);
      assert.deepEqual(await world.states(), { lease: "lost" });
    }));
}
