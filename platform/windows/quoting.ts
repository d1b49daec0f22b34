/** Windows passes a program one line, not a list. These are the rules by which C runtimes split it. */

const WORD = /(?:\\[\\"]|"(?:\\[\\"]|\\(?![\\"])|[^"\\])*"?|[^ \t"])+/g;
const WRITTEN_PIECE = /'([^']*)'|(?:\\[\\"]|"(?:\\[\\"]|[^"])*"?|[^\s"'])+|'/g;
const WRITTEN_WORD = new RegExp(`(?:${WRITTEN_PIECE.source})+`, "g");

export function quoteArgument(argument: string): string {
  return /^[^\s"]+$/.test(argument) ? argument : enclose(argument, '\\"');
}

/**
 * `cmd.exe` reads a batch file's argument twice: on its own line, where the carets protect it, and
 * where the file passes it on, where the quotes do. A doubled quote never leaves those open.
 */
export function quoteBatchArgument(argument: string): string {
  if (/[\r\n]/.test(argument)) throw new Error("a batch file cannot be given a line break");
  // A file that compares `%1` with a plain word would not know it in quotes.
  return /^[\w@+./:-]+$/.test(argument) ? argument : escapeForCmd(enclose(argument, '""'));
}

/** Even the colon, or `%PATH:a=b%` would still be expanded. */
function escapeForCmd(text: string): string {
  return text.replace(/[ !"%&(),:;<=>^|]/g, "^$&");
}

export function splitCommandLine(line: string): string[] {
  return (line.match(WORD) ?? []).map(unquote);
}

/** A line from a config, in which single quotes group too. One with no partner is an apostrophe. */
export function splitWrittenLine(line: string): string[] {
  return (line.match(WRITTEN_WORD) ?? []).map((word) =>
    word.replace(WRITTEN_PIECE, (piece, literal?: string) => literal ?? unquote(piece)),
  );
}

function unquote(text: string): string {
  return text.replace(
    /(\\*)"/g,
    (_, { length }: string) => "\\".repeat(length >> 1) + (length % 2 ? '"' : ""),
  );
}

/** Backslashes are literal, except before a quote. */
function enclose(argument: string, innerQuote: string): string {
  const doubled = argument.replace(/\\+(?="|$)/g, "$&$&");
  return `"${doubled.replaceAll('"', innerQuote)}"`;
}
