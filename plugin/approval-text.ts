/** What the person who is asked for an approval reads. */
import type { Action, Launch } from "../controller/index.ts";
import { createHider, SECRET_NAME, type Hide } from "../leases/internal.ts";

/** OpenClaw refuses a title over 80 characters, and a description over 512 once it has masked secrets. */
const MOST_AGENT_CHARS = 40;
const MOST_KEY_CHARS = 120;
const MOST_DESCRIPTION_CHARS = 490;
const MOST_DETAIL_CHARS = 16_000;
/** Characters that could hide or reorder a part of a command. */
const INVISIBLE = /(?![\n ])[\p{C}\p{Z}\u115F\u1160\u3164\uFFA0]/gu;
const WISHES: Record<string, string | undefined> = {
  execute: "run a command",
  edit: "edit a file",
  delete: "delete a file",
  move: "move a file",
  fetch: "use the web",
};
const FILE_KINDS = ["edit", "delete", "move"];

/** A chat shows the title and the description. Only the Control UI has room for the detail. */
export type Question = { title: string; description: string; detail: string };

export function describeAction(
  action: Action,
  { key, agent = "The agent" }: Pick<Launch, "key" | "agent">,
  hide: Hide,
): Question {
  // Secrets go first, since one that was cut in two would not be recognised.
  const text = `Session: ${visible(key).slice(0, MOST_KEY_CHARS)}\n${visible(hide(subjectOf(action)))}`;
  return {
    title: `${visible(agent).slice(0, MOST_AGENT_CHARS)} wants to ${WISHES[action.kind] ?? "use a tool"}`,
    description: shorten(text, MOST_DESCRIPTION_CHARS),
    detail: shorten(text, MOST_DETAIL_CHARS),
  };
}

/** The command, the files, or else all that the agent has said of its call. */
export function subjectOf({ kind, command, folder, files, title, input }: Action): string {
  if (command !== undefined) return `${folder ? `Folder: ${folder}\n` : ""}Command: ${command}`;
  const fileLines = files.map((file) => `File: ${file}`);
  if (FILE_KINDS.includes(kind) && files.length > 0) return fileLines.join("\n");
  const label = kind === "execute" ? "Command" : "Tool";
  return [`${label}: ${title ?? kind}`, ...fileLines, JSON.stringify(input) || []]
    .flat()
    .join("\n");
}

/** Hides the secrets that the agent was given, or could have read from the Gateway. OpenClaw knows others by their form. */
export function createSecretHider({ env, mcpServers }: Launch): Hide {
  const ofServers = mcpServers.flatMap((server) => ("env" in server ? server.env : []));
  const variables = [
    ...Object.entries(env),
    ...ofServers.map(({ name, value }) => [name, value] as const),
  ];
  const secrets = variables.filter(
    ([name, value]) => SECRET_NAME.test(name) || /:\/\/[^/\s]*:.*@/.test(value ?? ""),
  );
  return createHider([], ...secrets.map(([name, value]) => ({ [name]: value })));
}

function visible(text: string): string {
  return text.replace(INVISIBLE, (each) => `\\u{${each.codePointAt(0)?.toString(16) ?? ""}}`);
}

function shorten(text: string, most: number): string {
  if (text.length <= most) return text;
  const notice = (left: number): string => `…\n(Too long to show whole: ${left} more characters.)`;
  const shown = text.slice(0, most - notice(text.length).length).replace(/\p{Cs}$/u, "");
  return shown + notice(text.length - shown.length);
}
