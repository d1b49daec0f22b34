/**
 * The trees that agents leave. `leavesGroup`: a signal to the adapter's group misses it.
 * `escapesPortable`: it has no parent, group or environment left for `ps` to know it by.
 */
export const SHAPES = [
  { name: "a polite child", shape: "polite" },
  { name: "an adapter that ignores TERM", shape: "polite", flags: ["--ignore-term"] },
  { name: "a grandchild that ignores TERM", shape: "stubborn-grandchild" },
  { name: "a grandchild in its own session", shape: "own-session", leavesGroup: true },
  { name: "a double-forked daemon", shape: "daemon", leavesGroup: true },
  {
    name: "a daemon with an empty environment",
    shape: "daemon-without-environment",
    leavesGroup: true,
    escapesPortable: true,
  },
  { name: "a stopped child", shape: "stopped" },
  { name: "a child that forks on TERM", shape: "forks-on-term" },
  {
    name: "a shell in the middle that forwards nothing",
    shape: "stubborn",
    flags: ["--ignore-term"],
    middle: ["sh", "-c", '"$@"; exit', "sh"],
  },
  {
    name: "a daemon whose title overwrote its environment",
    shape: "retitled-daemon",
    leavesGroup: true,
    escapesPortable: true,
  },
  { name: "a daemon that keeps respawning its worker", shape: "respawner", leavesGroup: true },
  {
    name: "a daemon that moves to a new pid every 2 ms",
    shape: "hopper",
    leavesGroup: true,
    escapesPortable: true,
  },
];

/** On macOS it is a race whether what escapes `ps` is followed. test/darwin/ rigs it both ways. */
export function shapesFor(backEnd) {
  return SHAPES.filter(({ escapesPortable }) => backEnd !== "darwin" || !escapesPortable);
}

/** The adapter for a row. It outlasts the end of its input, as leaky adapters do. */
export function adapterFor(scene, { flags = [], middle = [] }) {
  return [...middle, ...scene.agent("--ignore-eof", ...flags)];
}
