import { readdirSync, readFileSync } from "node:fs";
import { monitorEventLoopDelay } from "node:perf_hooks";
import { setTimeout } from "node:timers/promises";

export const median = (values) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];

export async function timed(action) {
  const start = performance.now();
  await action();
  return performance.now() - start;
}

/** The longest that this process's event loop is held up during an action, in milliseconds. */
export async function longestStall(action) {
  const delay = monitorEventLoopDelay({ resolution: 1 });
  delay.enable();
  // The monitor measures from one of its ticks to the next, so it needs one on either side.
  await setTimeout(5);
  await action();
  await setTimeout(5);
  delay.disable();
  return delay.max / 1e6;
}

/** Each peer's results. Peers take turns, so that drift in the machine hits them alike. */
export async function sample(rounds, peers, measure) {
  const names = Object.keys(peers);
  const samples = Object.fromEntries(names.map((name) => [name, []]));
  for (let round = 0; round < rounds; round++) {
    for (const name of round % 2 ? names.toReversed() : names)
      samples[name].push(await measure(peers[name], round));
  }
  return samples;
}

/** The median for each peer, of its results or of one field of them. */
export function medians(samples, field?) {
  const of = (results) => median(results.map((result) => (field ? result[field] : result)));
  return Object.fromEntries(Object.entries(samples).map(([name, results]) => [name, of(results)]));
}

export async function compare(rounds, peers, measure) {
  return medians(await sample(rounds, peers, measure));
}

/** The sum of a pattern's numbers over a file in `/proc` that each of a process's threads has. */
export function sumOverThreads(pid, file, pattern) {
  const read = (thread) => readFileSync(`/proc/${pid}/task/${thread}/${file}`, "utf8");
  return sumOf(readdirSync(`/proc/${pid}/task`).map(read).join("\n"), pattern);
}

export function sumOf(text, pattern) {
  return [...text.matchAll(pattern)].reduce((total, [, value]) => total + Number(value), 0);
}

/** In Markdown. */
export function printTable(heading, rows) {
  const widths = heading.map((_, n) =>
    Math.max(3, ...[heading, ...rows].map((row) => String(row[n]).length)),
  );
  const line = (row) => `| ${row.map((cell, n) => String(cell).padEnd(widths[n])).join(" | ")} |`;
  const rule = widths.map((width) => "-".repeat(width));
  console.log(["", ...[heading, rule, ...rows].map(line)].join("\n"));
}

export const show = (value, unit) => `${Number(value.toPrecision(3))} ${unit}`.trim();

/** One figure of several peers. */
export function report(title, figures, unit, baseline?) {
  const ratio = (value) => (baseline ? [`${(value / figures[baseline]).toFixed(2)} ×`] : []);
  printTable(
    [title, "Figure", ...(baseline ? ["Ratio"] : [])],
    Object.entries(figures).map(([name, value]) => [name, show(value, unit), ...ratio(value)]),
  );
}

/** Several times of two peers, with the second as a multiple of the first. */
export function reportPairs(title, peers, rows: [name: string, figures: object][]) {
  printTable(
    [title, ...peers, "Ratio"],
    rows.map(([name, figures]) => {
      const [first, second] = Object.values(figures);
      return [name, show(first, "ms"), show(second, "ms"), `${(second / first).toFixed(2)} ×`];
    }),
  );
}
