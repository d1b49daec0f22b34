import type { LeasedTree } from "../start/leased-tree.ts";
import { intentOf } from "../store/ending.ts";

/** For a tree that has started. The limit is on the command, and not on what lingers after it. 0 means none. */
export function limitTime(tree: LeasedTree, timeoutMs = 0): void {
  if (timeoutMs === 0) return;
  const intent = intentOf("timeout", `it was still running after ${timeoutMs} ms`);
  const timer = setTimeout(() => void tree.stop(intent, { eofGraceMs: 0 }), timeoutMs);
  void tree.wrapper?.commandExited.then(() => clearTimeout(timer));
}
