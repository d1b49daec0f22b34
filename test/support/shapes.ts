/**
 * The trees that agents leave. `leavesGroup`: a signal to the adapter's group misses it.
 * `escapesPortable`: it has no parent, group or environment left for `ps` to know it by.
 * `racesDarwin`: Apple's Perl shows no environment, so the wrapper must see a short-lived process.
 */
export const SHAPES = [
  { name: "a polite child", shape: "polite" },
  { name: "an adapter that ignores TERM", shape: "polite", flags: ["--ignore-term"] },
  { name: "a grandchild that ignores TERM", shape: "stubborn-grandchild" },
  { name: "a grandchild in its own session", shape: "own-session", leavesGroup: true },
  { name: "a double-forked daemon", shape: "daemon", leavesGroup: true, racesDarwin: true },
  {
    name: "a daemon with an empty environment",
    shape: "daemon-without-environment",
    leavesGroup: true,
    escapesPortable: true,
    racesDarwin: true,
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
    racesDarwin: true,
  },
  {
    name: "a daemon that keeps respawning its worker",
    shape: "respawner",
    leavesGroup: true,
    racesDarwin: true,
  },
  {
    name: "a daemon that moves to a new pid every 2 ms",
    shape: "hopper",
    leavesGroup: true,
    escapesPortable: true,
    racesDarwin: true,
  },
];

/** What becomes of a row's tree: it "is gone", it "escapes", or it "races". */
export function fateOf({ escapesPortable, racesDarwin }, backEnd) {
  if (backEnd === "darwin" && racesDarwin) return "races";
  return backEnd === "portable" && escapesPortable ? "escapes" : "is gone";
}

/** The adapter for a row. It outlasts the end of its input, as leaky adapters do. */
export function adapterFor(scene, { flags = [], middle = [] }) {
  return [...middle, ...scene.agent("--ignore-eof", ...flags)];
}
