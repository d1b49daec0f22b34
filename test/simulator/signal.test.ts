import assert from "node:assert/strict";
import { test } from "node:test";
import { signalTree } from "../../platform/signal-tree.ts";
import { sendSignal } from "../../platform/signal.ts";
import { inWorld } from "./world.ts";

const PROCESSES = [
  { name: "a proven process", pick: (world) => world.bystander, signals: ["TERM bystander"] },
  { name: "this process", pick: (world) => world.self },
  {
    name: "an ancestor",
    pick(world) {
      world.self = world.spawn("self", world.spawn("parent", world.bystander));
      return world.bystander;
    },
  },
  {
    name: "pid 1, even where it is no ancestor",
    pick(world) {
      world.self.parentPid = 0;
      return world.init;
    },
  },
  { name: "pid 0", pick: (world) => world.spawn("idle", world.init, { pid: 0 }) },
  {
    name: "a stopped process",
    pick: (world) => world.spawn("job", world.init, { stopped: true }),
    signals: ["TERM job", "CONT job"],
  },
  {
    name: "a stopped job, which is continued before its shell can exit",
    pick: (world) =>
      world.spawn("job", world.init, { stopped: true, groupId: 77, immune: "stuck" }),
    signals: ["CONT job", "TERM job", "CONT job"],
  },
  {
    name: "a running job",
    pick: (world) => world.spawn("job", world.init, { groupId: 77 }),
    signals: ["TERM job"],
  },
  {
    name: "a stopped process, with SIGKILL",
    pick: (world) => world.spawn("job", world.init, { stopped: true, immune: "stuck" }),
    signal: "SIGKILL",
    signals: ["KILL job"],
  },
  {
    name: "another user's stopped process",
    pick: (world) => world.spawn("job", world.init, { stopped: true, immune: "denied" }),
    signals: ["TERM job"],
    outcome: "denied",
  },
];

for (const { name, pick, signal = "SIGTERM", signals, ...row } of PROCESSES) {
  const outcome = row.outcome ?? (signals ? "sent" : "refused");
  test(`a signal to ${name} is ${outcome}`, () =>
    inWorld(async (world) => {
      const { pid } = pick(world);
      const seenIn = await world.list();
      const outcomes = await signalTree(world, [{ process: seenIn.at(pid), seenIn }], signal);
      assert.deepEqual([...outcomes.values()], [outcome]);
      assert.deepEqual(world.signals, signals ?? []);
    }));
}

const GROUPS = [
  { name: "a group of the caller's making", id: (world) => world.bystander.pid, outcome: "sent" },
  { name: "group 1, which means every process", id: () => 1, outcome: "refused" },
  { name: "group 0, which means the caller's", id: () => 0, outcome: "refused" },
  { name: "the group that this process leads", id: () => process.pid, outcome: "refused" },
];

for (const { name, id, outcome } of GROUPS) {
  test(`a signal to ${name} is ${outcome}`, () =>
    inWorld(async (world) => {
      assert.equal(await sendSignal(world, { ownGroup: id(world) }, "SIGTERM"), outcome);
      assert.deepEqual(world.signals, outcome === "sent" ? ["TERM bystander"] : []);
    }));
}

for (const { name, status, outcome } of [
  { name: "is running", status: { exitCode: null, signalCode: null }, outcome: "sent" },
  { name: "has exited", status: { exitCode: 0, signalCode: null }, outcome: "gone" },
  { name: "was killed", status: { exitCode: null, signalCode: "SIGKILL" }, outcome: "gone" },
]) {
  test(`a signal to the pid of the caller's child that ${name} is ${outcome}`, (t) =>
    inWorld(async (world) => {
      const kill = t.mock.method(process, "kill", () => true);
      const ownChild = { pid: world.bystander.pid, ...status };
      assert.equal(await sendSignal(world, { ownChild }, "SIGTERM"), outcome);
      assert.equal(kill.mock.callCount(), outcome === "sent" ? 1 : 0);
      kill.mock.restore();
    }));
}
