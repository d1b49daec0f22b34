/** Words as one line for a POSIX shell. */
export const shellLine = (words) =>
  words.map((word) => `'${word.replaceAll("'", String.raw`'\''`)}'`).join(" ");
