/**
 * Matches the whole text against a pattern in which `*` stands for any run of characters.
 * A regular expression would backtrack for minutes on a pattern such as `*a*a*a*a*a*b`.
 */
export function matchesWildcard(pattern: string, text: string): boolean {
  const [prefix = "", ...pieces] = pattern.split("*");
  const suffix = pieces.pop();
  if (suffix === undefined) return text === pattern;
  if (!text.startsWith(prefix)) return false;

  let remaining = text.slice(prefix.length);
  for (const piece of pieces) {
    const start = remaining.indexOf(piece);
    if (start === -1) return false;
    remaining = remaining.slice(start + piece.length);
  }
  return remaining.endsWith(suffix);
}
