/** Finds the user's own copies of the shared programs among a tree's processes. */
import { isEarlier, variableOf, type ProcessTable } from "../../platform/table.ts";
import type { LiveProcess } from "../../platform/types.ts";
import { commandOf, runs } from "./names.ts";
import type { SharedProgram } from "./shared.ts";
import type { Context, Owner } from "./whose.ts";

export function isCopyOf(shared: SharedProgram, process: LiveProcess): boolean {
  if (!runs(process, shared.program)) return false;
  const command = commandOf(process);
  return (
    command !== "" &&
    (shared.with?.test(command) ?? true) &&
    !shared.without?.test(command) &&
    !(shared.withoutVariable && variableOf(process, shared.withoutVariable))
  );
}

/** A copy whose owner is unsure counts only if it is the oldest, so that such copies never pile up. */
export function keepUsersCopies(
  shared: SharedProgram,
  copies: readonly LiveProcess[],
  table: ProcessTable,
  context: Context,
): LiveProcess[] {
  const owners = new Map<number, Owner>(
    copies.map((copy) => [copy.pid, shared.whose?.(copy, context) ?? "user"]),
  );
  const isOldest = (copy: LiveProcess): boolean =>
    !(context.survey?.findNamed(copy.name) ?? table.all).some(
      (other) =>
        other.name === copy.name &&
        isOlder(other, copy) &&
        isCopyOf(shared, other) &&
        owners.get(other.pid) !== "session",
    );
  return copies.filter((copy) => {
    const owner = owners.get(copy.pid);
    return owner === "user" || (owner === "unsure" && isOldest(copy));
  });
}

function isOlder(first: LiveProcess, second: LiveProcess): boolean {
  return first.birth === second.birth
    ? first.pid < second.pid
    : isEarlier(first.birth, second.birth);
}
