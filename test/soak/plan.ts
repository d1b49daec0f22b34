import { createHash } from "node:crypto";
import { SHAPES } from "../support/shapes.ts";

const WEIGHTS = {
  ensure: 12,
  turn: 25,
  grow: 12,
  terminal: 6,
  backgroundJob: 6,
  cancel: 10,
  close: 8,
  discard: 3,
  stop: 3,
  failResume: 4,
  overeat: 2,
  killAdapter: 5,
  killWrapper: 6,
  killEngine: 5,
  terminateWorker: 2,
};
const ACTIONS = Object.entries(WEIGHTS).flatMap(([action, weight]) => Array(weight).fill(action));
/** What becomes of half of a host's wrappers as it is killed. They come in turn. */
const HOST_DEATHS = [
  { signal: "SIGKILL", killsWatchdog: false },
  { signal: "SIGSTOP", killsWatchdog: false },
  { signal: "SIGKILL", killsWatchdog: true },
];
/** The busy shapes would take both processors from everything else. */
const QUIET_SHAPES = SHAPES.map(({ shape }) => shape).filter(
  (shape) => !["hopper", "respawner"].includes(shape),
);

/** The seed fixes the steps, though not how they interleave. */
export function planSteps(seed, count, sessions) {
  const hostKills = Math.max(HOST_DEATHS.length, Math.round(count / 333));
  const stride = Math.max(1, Math.floor(count / (hostKills + 0.5)));
  return Array.from({ length: count }, (_, index) => {
    if ((index + 1) % stride === 0) {
      return {
        action: "killHost",
        ...HOST_DEATHS[Math.floor(index / stride) % HOST_DEATHS.length],
      };
    }
    const dice = createHash("sha256").update(`${seed}/${index}`).digest();
    const roll = (die, sides) => dice.readUInt32BE(die * 4) % sides;
    return {
      action: ACTIONS[roll(0, ACTIONS.length)],
      number: roll(1, sessions),
      shape: QUIET_SHAPES[roll(2, QUIET_SHAPES.length)],
    };
  });
}
