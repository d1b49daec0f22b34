import { observeState } from "../../../leases/proof/observer.ts";
import { KEEP_VARIABLE } from "../../../wrapper/protocol.ts";
import { UNMARKED, type Row } from "../row.ts";

const STOPPED = { signals: ["TERM root", "TERM adapter"], state: "closed" } satisfies Partial<Row>;
const HOSTED = { signals: [], state: "open", outcome: "hosted" } satisfies Partial<Row>;

export const OVERKILL: Row[] = [
  {
    name: "tmux and its panes survive, and are reported",
    arrange: (world) => world.spawn("pane", world.daemon("tmux", world.launch().adapter)),
    ...STOPPED,
    spared: ["pane", "tmux"],
  },
  {
    name: "a daemon survives if the lease's keep list names it, or if it asks to",
    arrange(world) {
      const { adapter, lease } = world.launch();
      lease.keep = ["postgres"];
      world.daemon("postgres", adapter);
      world.daemon("asker", adapter, { environment: { [KEEP_VARIABLE]: "1" } });
    },
    ...STOPPED,
    spared: ["asker", "postgres"],
  },
  {
    name: "a tmux client that stays in the adapter's session is not kept",
    arrange: (world) => world.spawn("tmux", world.launch().adapter),
    signals: ["TERM root", "TERM adapter", "TERM tmux"],
    state: "closed",
  },
  {
    name: "a root is never kept, whatever it inherited",
    arrange(world) {
      const { root } = world.launch();
      root.environment = { ...root.environment, [KEEP_VARIABLE]: "1" };
    },
    ...STOPPED,
  },
  {
    name: "the dead host's other children share its group with the wrapper",
    arrange(world) {
      const host = world.spawn("host", world.init, { ownSession: true });
      world.spawn("sibling", host);
      world.launch({ host, root: { ownSession: false } });
      world.exit(host);
    },
    ...STOPPED,
  },
  {
    name: "the root does not vouch for its host's group, even if the lease names that group",
    arrange(world) {
      const host = world.spawn("host", world.init, { ownSession: true });
      world.spawn("sibling", host);
      const { adapter, lease } = world.launch({ host, root: { ownSession: false } });
      lease.processGroupId = host.groupId;
      world.exit(host, adapter);
    },
    signals: ["TERM root"],
    state: "closed",
  },
  {
    name: "this host's own group never counts, even with a member in it",
    arrange(world) {
      const { root, adapter, lease } = world.launch();
      lease.processGroupId = adapter.groupId = world.self.groupId;
      world.spawn("sibling", world.init, { groupId: world.self.groupId });
      world.exit(root);
    },
    signals: ["TERM adapter"],
    state: "closed",
  },
  {
    name: "a Gateway that an agent restarted spares itself, its children and its new sessions",
    arrange(world) {
      const { root, adapter } = world.launch();
      world.self = world.daemon("gateway", adapter);
      world.spawn("child", world.self);
      world.launch({ id: "newer", host: world.self });
      world.exit(root);
    },
    signals: ["TERM adapter"],
    state: { lease: "closed", newer: "open" },
    spared: ["child", "gateway"],
  },
  {
    name: "a restarted Gateway that has no session yet spares itself and its children",
    arrange(world) {
      const { root, adapter } = world.launch();
      world.self = world.daemon("gateway", adapter);
      world.spawn("child", world.self);
      world.exit(root, adapter);
    },
    signals: [],
    state: "lost",
    spared: ["child", "gateway"],
  },
  {
    name: "a reap from outside spares a restarted Gateway that a stored lease names as its host",
    arrange(world) {
      const { root, adapter } = world.launch();
      const host = world.daemon("gateway", adapter);
      world.spawn("child", host);
      const newer = world.launch({ id: "newer", host });
      world.exit(root, newer.root);
    },
    signals: ["TERM adapter"],
    state: { lease: "closed", newer: "open" },
    spared: ["child", "gateway"],
  },
  {
    name: "a restarted Gateway that the root has adopted is not taken for the adapter",
    arrange(world) {
      world.launch({ id: "newer", host: world.daemon("gateway", world.launch().adapter) });
    },
    signals: ["TERM root", "TERM adapter"],
    state: { lease: "closed", newer: "open" },
    spared: ["gateway"],
  },
  {
    name: "a Gateway on another state directory is known by its running wrapper",
    arrange(world) {
      const { root, adapter } = world.launch();
      const host = world.daemon("gateway", adapter);
      world.launch({ id: "other", gatewayInstanceId: "other", stored: false, host });
      world.exit(root);
    },
    signals: ["TERM adapter"],
    state: "closed",
    spared: ["gateway"],
  },
  {
    name: "a restarted Gateway is spared even if it has the old adapter's pid",
    arrange(world) {
      const { root, adapter } = world.launch();
      const script = world.daemon("script", adapter);
      world.exit(root, adapter);
      const host = world.daemon("gateway", script, { pid: adapter.pid });
      world.launch({ id: "newer", host });
    },
    signals: ["TERM script"],
    state: { lease: "closing", newer: "open" },
    spared: ["gateway"],
  },
  {
    name: "an adapter that hosts sessions of its own is stopped, and their roots are not",
    arrange(world) {
      const { adapter } = world.launch();
      world.launch({ id: "inner", gatewayInstanceId: "inner", stored: false, host: adapter });
    },
    ...STOPPED,
  },
  {
    name: "another lease's root is no member, even if its environment cannot be read",
    arrange(world) {
      const { adapter } = world.launch();
      const root = { environment: undefined, ownSession: false };
      world.launch({ id: "other", host: adapter, root });
    },
    signals: ["TERM root", "TERM adapter"],
    state: { lease: "closed", other: "open" },
  },
  {
    name: "a member does not escape by a mention of the wrapper, or by another lease id alone",
    arrange(world) {
      const { adapter } = world.launch();
      world.spawn("nested", adapter, { argv: ["acpx-wrapper"] });
      world.spawn("bare", adapter, { ...UNMARKED, argv: ["acpx-wrapper"] });
      world.spawn("renamed", adapter, { environment: { OPENCLAW_ACPX_LEASE_ID: "other" } });
    },
    signals: ["TERM root", "TERM adapter", "TERM nested", "TERM bare", "TERM renamed"],
    state: "closed",
  },
  {
    name: "a reap from inside the tree signals neither itself nor its ancestors",
    arrange(world) {
      const { adapter } = world.launch();
      world.spawn("sibling", adapter);
      world.self = world.spawn("reap", world.spawn("shell", adapter));
    },
    signals: ["TERM sibling"],
    state: "closing",
    outcome: "incomplete",
    spared: ["adapter", "reap", "root", "shell"],
  },
  {
    name: "a reap that the root has adopted leaves the lease unfinished",
    arrange: (world) => (world.self = world.daemon("reap", world.launch().adapter)),
    signals: ["TERM adapter"],
    state: "closing",
    spared: ["reap", "root"],
  },
  {
    name: "a second Gateway on the same state directory leaves the first one's sessions",
    arrange: (world) => world.launch({ host: world.bystander }),
    ...HOSTED,
  },
  {
    name: "a live host's lease is its own, even with the wrapper dead",
    arrange: (world) => world.exit(world.launch({ host: world.bystander }).root),
    ...HOSTED,
  },
  {
    name: "a host that the listing hides is alive while it is still the root's parent",
    arrange: (world) => world.launch({ host: world.spawn("host", world.init, { hidden: true }) }),
    ...HOSTED,
  },
  {
    name: "a host that was pid 1 of an earlier life is dead, although pid 1 is the root's parent",
    arrange: (world) => (world.launch().lease.host = { pid: 1, birth: "999" }),
    ...STOPPED,
  },
  {
    name: "another Gateway's lease is left alone",
    arrange: (world) => world.launch({ gatewayInstanceId: "other" }),
    signals: [],
    state: "open",
    reason: /another Gateway's lease/,
  },
  {
    name: "a lease in a copied state directory is left alone",
    arrange(world) {
      world.launch();
      const copy = { ...world.state, wrapperRoot: `${world.state.wrapperRoot}-copy` };
      world.observer = observeState(world, copy, "gateway");
    },
    signals: [],
    state: "open",
    reason: /another state directory/,
  },
];
