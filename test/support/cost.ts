/** An ending without what differs from run to run. */
export function withoutCost(ending) {
  const varying = ["cpuMs", "peakMemoryBytes", "stopped"];
  return Object.fromEntries(Object.entries(ending).filter(([name]) => !varying.includes(name)));
}
