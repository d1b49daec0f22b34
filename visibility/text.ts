/** Rows come from JSON and databases, so anything but a non-blank string counts as absent. */
export function trimToUndefined(value: unknown): string | undefined {
  const trimmed = typeof value === "string" ? value.trim() : "";
  return trimmed === "" ? undefined : trimmed;
}

export function normalizeAgentId(value: unknown): string | undefined {
  return trimToUndefined(value)?.toLowerCase();
}
