/** Arguments and variables can hold secrets, and a command that fails often repeats them. */
import { existsSync } from "node:fs";
import { basename, isAbsolute } from "node:path";

const HIDDEN = "…";
const ASSIGNMENT = /^([\w-]+)=(.*)$/s;
const FLAG = /^--?[a-z][\w-]*$/i;
export const SECRET_NAME = /KEY|TOKEN|SECRET|PASS|CREDENTIAL|AUTH/i;
/** Anything shorter would be found in ordinary words, so it is hidden only under a secret's name. */
const SHORTEST_VALUE = 4;
/** What every process has of its surroundings. Such values are ordinary words of a message. */
const PUBLIC_NAME =
  /^(PATH|PATHEXT|LANG|LANGUAGE|LC_\w+|TERM|COLORTERM|USER(NAME|DOMAIN)?|LOGNAME|HOSTNAME|COMPUTERNAME|OS|NODE_ENV|XDG_\w+|npm_(package|lifecycle)_\w+|OPENCLAW_SERVICE_(MARKER|KIND)|ACPX_LIFECYCLE_\w+)$/i;
/** The secret parts of a longer value: an address's password and parameters, a header's token. */
const SECRET_PART =
  /(?<=:\/\/[^/:@\s]*:)[^@\s]+(?=@)|(?<=[?&;]\w+=)[^&;\s]{8,}|(?<=^(Bearer|Basic) )\S+/gi;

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
export function createHider(command: readonly string[], ...envs: NodeJS.ProcessEnv[]): Hide {
  const variables = envs.flatMap((env) => Object.entries(env));
  let secrets: string[] | undefined;
  return (text) => {
    secrets ??= spellingsOf([
      ...secretsAmong(command),
      ...variables.flatMap(([name, value = ""]) =>
        value === process.env[name] && isCommonplace(name, value) ? [] : secretsIn(name, value),
      ),
    ]);
    return secrets.reduce(hideMatches, text);
  };
}

/** Of a variable that the host itself has. A short plain word is a setting, such as `true` or `vim`. */
function isCommonplace(name: string, value: string): boolean {
  if (PUBLIC_NAME.test(name) || /^(true|false)$/i.test(value)) return true;
  if (value.length >= 2 * SHORTEST_VALUE) return false;
  return value.length < SHORTEST_VALUE || (!SECRET_NAME.test(name) && /^[a-z]+$/i.test(value));
}

/** A program may print a value as JSON, line by line, or in part. The longest come first. */
function spellingsOf(values: string[]): string[] {
  const spellings = values.flatMap((value) => [
    value,
    JSON.stringify(value).slice(1, -1),
    ...value.split(/\r?\n/).filter((line) => line.trim().length >= 2 * SHORTEST_VALUE),
    ...(value.match(SECRET_PART) ?? []),
  ]);
  return [...new Set(spellings)].sort((a, b) => b.length - a.length);
}

function secretsAmong(command: readonly string[]): string[] {
  const program = programOf(command);
  return command.flatMap((word, index) => {
    if (word === program || FLAG.test(word)) return [];
    const [, name, value] = ASSIGNMENT.exec(word) ?? [];
    if (name !== undefined && value !== undefined)
      return [...secretsIn("", word), ...secretsIn(name, value)];
    const previous = command[index - 1] ?? "";
    return secretsIn(FLAG.test(previous) ? previous : "", word);
  });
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
  // A key in base64 can begin with a slash too.
  const isKey = /^\/[\w+/=]{16,}$/.test(word) && !existsSync(word.replace(/(?<=.)\/.*/, ""));
  return (isAbsolute(word) && !isKey) || /^[\w./\\-]+\.(\w{1,2}|[cm]js|json|exe|jar)$/.test(word);
}
