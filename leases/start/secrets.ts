/** Arguments and variables can hold secrets, and a command that fails often repeats them. */
import { basename, isAbsolute } from "node:path";

const HIDDEN = "…";
const ASSIGNMENT = /^[\w-]+=/;
const FLAG = /^--?[a-z][\w-]*$/i;
const SECRET_NAME = /KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL/i;
/** Anything shorter would be found in ordinary words. */
const SHORTEST_SECRET = 4;

export type Hide = (text: string) => string;

/** The only word of a command that is ever shown. */
export function programOf(command: readonly string[]): string {
  const isProgram = (word: string): boolean =>
    !word.includes("=") && !word.startsWith("-") && basename(word) !== "env";
  const first = command[0] ?? "";
  const isPlain = !ASSIGNMENT.test(first) && basename(first) !== "env";
  // A whole line that was given as the program still has its arguments in it.
  return (isPlain ? first : (command.find(isProgram) ?? HIDDEN)).replace(
    /\s+(-|\S*=).*/s,
    ` ${HIDDEN}`,
  );
}

export function startsWithVariable([first = ""]: readonly string[]): boolean {
  return ASSIGNMENT.test(first);
}

/** Paths and the names of flags stay, since a message is of little use without them. */
export function createHider(command: readonly string[], env: NodeJS.ProcessEnv): Hide {
  const program = programOf(command);
  const words = command
    .filter((word) => word !== program && !FLAG.test(word))
    .flatMap((word) => [word, word.replace(ASSIGNMENT, "")]);
  const values = Object.entries(env).flatMap(([name, value = ""]) =>
    SECRET_NAME.test(name) || value !== process.env[name] ? [`${name}=${value}`, value] : [],
  );
  const secrets = [...new Set([...words, ...values])]
    .filter((text) => text.length >= SHORTEST_SECRET && !isPath(text))
    .sort((a, b) => b.length - a.length);
  return (text) => secrets.reduce((rest, secret) => rest.replaceAll(secret, HIDDEN), text);
}

function isPath(word: string): boolean {
  return isAbsolute(word) || /^[\w./\\-]+\.(\w{1,2}|[cm]js|json|exe|jar)$/.test(word);
}
