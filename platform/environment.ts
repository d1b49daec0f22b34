/** `changes` win. On Windows that goes for a name in another case too, such as `Path` over `PATH`. */
export function mergeEnvironment(
  base: NodeJS.ProcessEnv,
  changes: NodeJS.ProcessEnv,
): NodeJS.ProcessEnv {
  const fold = (name: string): string => (process.platform === "win32" ? name.toUpperCase() : name);
  const changed = new Set(Object.keys(changes).map(fold));
  const kept = Object.entries(base).filter(([name]) => !changed.has(fold(name)));
  return { ...Object.fromEntries(kept), ...changes };
}
