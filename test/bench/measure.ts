export const median = (values) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];

export async function timed(action) {
  const start = performance.now();
  await action();
  return performance.now() - start;
}

/** The median for each peer. Peers take turns, so that drift in the machine hits them alike. */
export async function compare(rounds, peers, measure) {
  const names = Object.keys(peers);
  const samples = Object.fromEntries(names.map((name) => [name, []]));
  for (let round = 0; round < rounds; round++) {
    for (const name of round % 2 ? names.toReversed() : names)
      samples[name].push(await measure(peers[name], round));
  }
  return Object.fromEntries(names.map((name) => [name, median(samples[name])]));
}

export function report(title, figures, unit, baseline) {
  console.log(`\n${title}`);
  for (const [name, value] of Object.entries(figures)) {
    const ratio = baseline ? `  ${(value / figures[baseline]).toFixed(2)} ×` : "";
    console.log(`  ${name.padEnd(44)}${value.toFixed(1).padStart(9)} ${unit}${ratio}`);
  }
}
