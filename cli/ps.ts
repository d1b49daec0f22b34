import { setTimeout } from "node:timers/promises";
import { sumUsage } from "../leases/internal.ts";
import { inspectState, isAskedFor, type StateSnapshot } from "../operator/index.ts";
import { drawSnapshot, isOrphan } from "./draw-snapshot.ts";
import { EXIT, UsageError } from "./exit.ts";
import { print, printJson, printScreen } from "./print.ts";
import { findAllState, type Caller, type CommonOptions } from "./state-dir.ts";

export const SORT_KEYS = { memory: "memoryBytes", cpu: "cpuMs" } as const;

export type PsOptions = CommonOptions & {
  all?: boolean;
  pid?: number;
  port?: number;
  sort?: keyof typeof SORT_KEYS;
  watch?: boolean;
};

const REFRESH_MS = 2000;
/** Among more sessions than this, only those with a process are shown. */
const MOST_LISTED = 500;

export async function ps(
  target: string | undefined,
  options: PsOptions,
  caller: Caller,
): Promise<number> {
  const { all = false, json, pid, port, sort, watch } = options;
  if (watch && !process.stdout.isTTY) {
    throw new UsageError("--watch needs a terminal. In a script, call ps --json again and again.");
  }
  const state = findAllState(options, caller);
  const showsClosed = all || target !== undefined;
  const maxRecords = showsClosed || json ? undefined : MOST_LISTED;
  const look = async (): Promise<StateSnapshot> =>
    sorted(await inspectState({ ...state, target, pid, port, maxRecords }), sort);

  function draw(snapshot: StateSnapshot): string[] {
    const isAboutProcess = (pid ?? port) !== undefined;
    if (isAboutProcess && snapshot.trees.length + snapshot.spared.length === 0) {
      const wanted = [pid && `has the pid ${pid}`, port && `listens on port ${port}`];
      return [`No process of a session ${wanted.filter(Boolean).join(" and ")}.`];
    }
    return drawSnapshot(snapshot, {
      command: caller.command,
      isSorted: sort !== undefined,
      showsWithoutTree: ({ closed }) => !isAboutProcess && (watch ? all : showsClosed || !closed),
      isMarked: (entry) => isAboutProcess && isAskedFor(entry, { pid, port }),
    });
  }

  while (watch) {
    printScreen(draw(await look()));
    await setTimeout(REFRESH_MS);
  }
  const snapshot = await look();
  if (json) printJson({ stateDir: state.stateDir, ...snapshot });
  else print(draw(snapshot).join("\n"));
  return snapshot.trees.some(isOrphan) ? EXIT.attention : EXIT.ok;
}

/** By each session's total. */
function sorted(snapshot: StateSnapshot, sort: PsOptions["sort"]): StateSnapshot {
  if (sort === undefined) return snapshot;
  const { sessions, trees } = snapshot;
  const byKey = Map.groupBy(trees, ({ sessionKey }) => sessionKey);
  const size = (key?: string): number => sumUsage(byKey.get(key) ?? [])[SORT_KEYS[sort]];
  const largestFirst = (a: { sessionKey?: string }, b: { sessionKey?: string }): number =>
    size(b.sessionKey) - size(a.sessionKey);
  return {
    ...snapshot,
    sessions: sessions.toSorted(largestFirst),
    trees: trees.toSorted(largestFirst),
    spared: snapshot.spared.toSorted((a, b) => b[SORT_KEYS[sort]] - a[SORT_KEYS[sort]]),
  };
}
