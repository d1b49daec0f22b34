import { join } from "node:path";
import { hashCommand } from "../../../leases/store/lease.ts";
import { ignore } from "../machine.ts";
import { UNMARKED, type Row } from "../row.ts";
import { environmentOf } from "../world.ts";

const STOPPED = { signals: ["TERM root", "TERM adapter"], state: "closed" } satisfies Partial<Row>;
const LEFT = { signals: [], state: "open", outcome: "left" } satisfies Partial<Row>;

function fail(): never {
  throw new Error("ps gave no answer");
}

export const EVIDENCE: Row[] = [
  {
    name: "the listing is unavailable, or hangs until its time limit",
    arrange(world) {
      world.launch();
      world.beforeListing = fail;
    },
    ...LEFT,
    reason: /could not be listed: ps gave no answer/,
  },
  {
    name: "a listing that is cut short does not make a lease lost",
    arrange(world) {
      const { root, adapter } = world.launch();
      for (const entry of [root, adapter, world.self]) entry.hidden = true;
    },
    ...LEFT,
    reason: /incomplete/,
  },
  {
    name: "a listing that never settles does not make a lease lost",
    arrange(world) {
      const { root, adapter } = world.launch();
      world.exit(adapter, root);
      world.beforeListing = () => false;
    },
    ...LEFT,
    reason: /too fast/,
  },
  {
    name: "a member that one unsettled listing missed is found by the next",
    arrange(world) {
      const { root, adapter } = world.launch();
      world.exit(root);
      world.beforeListing = (count) => !(adapter.hidden = count === 1);
    },
    signals: ["TERM adapter"],
    state: "closed",
  },
  {
    name: "when the listing fails after SIGTERM, no SIGKILL goes out on old evidence",
    arrange(world) {
      world.launch({ adapter: { onTerm: ignore } });
      world.beforeListing = (count) => count === 1 || fail();
    },
    signals: ["TERM root", "TERM adapter"],
    state: "closing",
    outcome: "incomplete",
  },
  {
    name: "a listing that fails once in the middle is tried again",
    arrange(world) {
      world.launch({ adapter: { onTerm: ignore } });
      world.beforeListing = (count) => count !== 2 || fail();
    },
    signals: ["TERM root", "TERM adapter", "KILL adapter"],
    state: "closed",
  },
  ...[-1, 1].map((sign): Row => ({
    name: `the clock has moved ${sign > 0 ? "back" : "on"} a year since the lease was written`,
    arrange: (world) => (world.launch().lease.startedAt += sign * 365 * 86_400_000),
    ...STOPPED,
  })),
  {
    name: "the stored command is shell-quoted and the live one is not",
    arrange(world) {
      const { root, lease } = world.launch();
      lease.commandHash = hashCommand(root.argv!.map((word) => JSON.stringify(word)));
    },
    ...STOPPED,
  },
  {
    name: "ps shows no executable, and splits the command at its spaces",
    arrange(world) {
      const { root } = world.launch({ root: { executable: undefined } });
      root.argv = root.argv!.join(" ").split(" ");
    },
    ...STOPPED,
  },
  ...Object.entries({
    Rosetta: (argv: string[]) => ["/run/rosetta/rosetta", ...argv],
    "an emulator that repeats the path": (argv: string[]) => [
      "/usr/bin/qemu-x86_64",
      argv[0],
      ...argv,
    ],
  }).map(([emulator, argvFrom]): Row => ({
    name: `the root runs under ${emulator}, which is its executable and comes first in its command`,
    arrange(world) {
      const { root } = world.launch();
      root.argv = argvFrom(root.argv!);
      root.executable = root.argv[0];
    },
    ...STOPPED,
  })),
  ...[true, false].map((isAlive): Row => ({
    name: `the lease was opened by a worker thread that ${isAlive ? "lives" : "has ended"}, in a process that lives`,
    arrange(world) {
      const host = world.spawn("host");
      const thread = world.spawn("thread");
      world.launch({ host }).lease.hostThread = { pid: thread.pid, birth: thread.birth };
      if (isAlive) return;
      world.exit(thread);
      world.spawn("stranger", world.init, { pid: thread.pid });
    },
    ...(isAlive ? { ...LEFT, outcome: "hosted" } : STOPPED),
  })),
  {
    name: "no environment or mark can be read, so the root's birth and executable decide",
    arrange: (world) => world.launch({ root: { environment: undefined }, adapter: UNMARKED }),
    ...STOPPED,
  },
  {
    name: "the root only mentions the wrapper",
    arrange(world) {
      const { root, lease } = world.launch();
      Object.assign(root, { executable: "/bin/less", argv: ["less", lease.wrapperPath] });
    },
    ...LEFT,
    reason: /does not run its wrapper/,
  },
  {
    name: "the root's command has the stored hash, but no wrapper in it",
    arrange(world) {
      const { lease } = world.launch({ root: { executable: "/bin/sleep", argv: ["sleep"] } });
      lease.commandHash = hashCommand(["sleep"]);
    },
    ...LEFT,
    reason: /does not run its wrapper/,
  },
  ...[{ leaseId: "other" }, { gatewayInstanceId: "other" }].map((wrong): Row => ({
    name: `the root's environment has another ${Object.keys(wrong)[0]}`,
    arrange(world) {
      const { root, lease } = world.launch();
      root.environment = environmentOf({ ...lease, ...wrong });
    },
    ...LEFT,
    reason: /environment does not name its lease/,
  })),
  {
    name: "the lease names a group that its adapter is not in",
    arrange: (world) => (world.launch().lease.processGroupId = world.bystander.groupId),
    ...LEFT,
    reason: /another group/,
  },
  ...Object.entries({
    "in a sibling of the wrapper root": (root: string) => join(`${root}-2`, "acpx-wrapper"),
    "the wrapper root itself": (root: string) => root,
  }).map(([place, pathFrom]): Row => ({
    name: `the wrapper path is ${place}`,
    arrange(world) {
      const { root, lease } = world.launch();
      root.executable = lease.wrapperPath = pathFrom(lease.wrapperRoot);
    },
    ...LEFT,
    reason: /outside this state directory/,
  })),
  {
    name: "the lease has its root's pid wrong",
    arrange: (world) => (world.launch().lease.rootPid = world.bystander.pid),
    ...LEFT,
    reason: /not the process that its lease names/,
  },
  {
    name: "the lease has its root's birth wrong",
    arrange: (world) => (world.launch().lease.rootBirth = world.bystander.birth),
    ...LEFT,
    reason: /not the process that its lease names/,
  },
  {
    name: "a stored group id proves nothing without a proven member in it",
    arrange(world) {
      const { root, adapter } = world.launch();
      world.daemon("daemon", adapter);
      world.exit(adapter, root);
      const leader = world.spawn("stranger", world.init, { pid: adapter.pid, ownSession: true });
      world.spawn("follower", leader);
    },
    signals: ["TERM daemon"],
    state: "closed",
  },
  {
    name: "a process that is older than the root cannot have inherited from it",
    arrange(world) {
      const elder = world.spawn("elder");
      // An older lease makes the listing show the details of older processes.
      const older = world.launch({ id: "older" });
      older.lease.rootBirth = world.bystander.birth;
      const { root, adapter, lease } = world.launch();
      elder.environment = environmentOf(lease);
      world.exit(adapter, root, older.adapter, older.root);
    },
    signals: [],
    state: { lease: "lost", older: "lost" },
  },
];
