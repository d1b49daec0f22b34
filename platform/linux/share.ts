import type { ProcessTable } from "../table.ts";
import type { ListQuery, ProcessSystem } from "../types.ts";

type List = ProcessSystem["list"];

/**
 * Makes one listing at a time, and one for all who wait with the same query. Nobody joins a listing
 * that has begun, so each answer is newer than its question.
 */
export function shareListings(list: List): List {
  const waiting = new Map<ListQuery, Promise<ProcessTable>>();
  let latest: Promise<unknown> = Promise.resolve();

  return ({ detailsSince, previous } = {}) => {
    for (const [other, answer] of waiting) {
      if (other.detailsSince === detailsSince && other.previous === previous) return answer;
    }
    const query = { detailsSince, previous };
    const answer = latest.then(() => {
      waiting.delete(query);
      return list(query);
    });
    waiting.set(query, answer);
    latest = answer.then(() => undefined).catch(() => undefined);
    return answer;
  };
}
