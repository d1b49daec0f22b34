/** Arguments and variables can hold secrets, and a command that fails often repeats them. */
import { basename, isAbsolute } from "node:path";

const HIDDEN = "…";
const ASSIGNMENT = /^([\w-]+)=(.*)$/s;
const FLAG = /^--?[a-z][\w-]*$/i;
const SECRET_NAME = /KEY|TOKEN|SECRET|PASS|CREDENTIAL|AUTH/i;
/** Anything shorter would be found in ordinary words, so it is hidden only under a secret's name. */
const SHORTEST_VALUE = 4;

export type Hide = (text: string) => string;

/** The only word of a command that is ever shown. */
export function programOf(command: readonly string[]): string {
  const isProgram = (word: string, index: number): boolean =>
    !ASSIGNMENT.test(word) &&
    basename(word) !== "env" &&
    !word.startsWith("-") &&
    command[index - 1] !== "-u";
  const program = command.find(isProgram) ?? HIDDEN;
  // A whole line that was given as the program has its arguments in it. A path may have spaces too.
  const isPath = isAbsolute(program) && !/\s(-|\S*=|[^/\\]*$)/.test(program);
  return isPath ? program : program.replace(/\s.*/s, ` ${HIDDEN}`);
}

export function startsWithVariable([first = ""]: readonly string[]): boolean {
  return ASSIGNMENT.test(first);
}

/** Paths and the names of flags stay, since a message is of little use without them. */
export function createHider(command: readonly string[], env: NodeJS.ProcessEnv): Hide {
  const program = programOf(command);
  const ofArguments = command.flatMap((word, index) => {
    if (word === program || FLAG.test(word)) return [];
    const [, name, value] = ASSIGNMENT.exec(word) ?? [];
    if (name !== undefined && value !== undefined)
      return [...secretsIn("", word), ...secretsIn(name, value)];
    const previous = command[index - 1] ?? "";
    return secretsIn(FLAG.test(previous) ? previous : "", word);
  });
  const ofVariables = Object.entries(env).flatMap(([name, value = ""]) => {
    const isInherited = value === process.env[name];
    // A secret that the host itself has is long, unlike the 1 or 0 of a switch with such a name.
    if (isInherited && (!SECRET_NAME.test(name) || value.length < 2 * SHORTEST_VALUE)) return [];
    return secretsIn(name, value);
  });
  const secrets = [...new Set([...ofArguments, ...ofVariables])].sort(
    (a, b) => b.length - a.length,
  );
  return (text) => secrets.reduce(hideMatches, text);
}

/** The value, if it is one to hide. */
function secretsIn(name: string, value: string): string[] {
  const isSecret = SECRET_NAME.test(name) && !/file|path|dir|sock/i.test(name);
  const isHidden = isSecret ? value.length > 1 : value.length >= SHORTEST_VALUE && !isPath(value);
  return isHidden ? [value] : [];
}

/** Only where it stands alone: not inside a word, and not as the last part of a path. */
function hideMatches(text: string, secret: string): string {
  return text.replaceAll(secret, (match, at: number) => {
    const [before, after] = [text[at - 1] ?? "", text[at + secret.length] ?? ""];
    const isInWord = secret.length < 2 * SHORTEST_VALUE && /\w/.test(before + after);
    const endsPath = /[/\\]/.test(before) && !/[\w/\\]/.test(after) && !/\d/.test(secret);
    return isInWord || endsPath ? match : HIDDEN;
  });
}

function isPath(word: string): boolean {
  return isAbsolute(word) || /^[\w./\\-]+\.(\w{1,2}|[cm]js|json|exe|jar)$/.test(word);
}
