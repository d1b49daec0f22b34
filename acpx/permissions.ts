/** Has a host decide what `approve-reads` does not allow, whichever way an agent asks for it. */
import type { ToolCallUpdate } from "@agentclientprotocol/sdk";
import * as z from "zod";
import type { Authority, Client } from "./seam.ts";
import type { AcpxOptions, Action, AskPermission } from "./types.ts";

const READING_KINDS = ["read", "search"];
const INPUT = z.object({
  command: z.union([z.string(), z.array(z.string())]),
  cwd: z.string().optional().catch(undefined),
});
const GO_ON =
  "[A note from the host: your last request was refused, but nobody interrupted you. Go on without it.]";

/** `options` is read at each request, so a change of mode reaches an agent that is running. */
export function takeOverPermissions(
  client: Client,
  options: AcpxOptions,
  ask: AskPermission,
): void {
  const { filesystem, terminalManager } = client;
  /** An agent may ask for a tool, and then have us write the file or run the command. Each lasts until its turn ends. */
  const allowed = new Map<string, AbortSignal>();
  let refusals = 0;

  async function decide(action: Action, signal: AbortSignal): Promise<boolean | undefined> {
    const isOpen = client.options.permissionMode === "approve-reads";
    return isOpen && !READING_KINDS.includes(action.kind) ? ask(action, signal) : undefined;
  }

  function useUp(subject: string): true | undefined {
    const isAllowed = allowed.get(subject)?.aborted === false;
    allowed.delete(subject);
    return (isAllowed && client.options.permissionMode !== "deny-all") || undefined;
  }

  const beginRequest = client.captureDelegatedRequestOwner.bind(client);
  client.captureDelegatedRequestOwner = (...args) => {
    const { permissionMode, nonInteractivePermissions } = options;
    client.updateRuntimeOptions({ permissionMode, nonInteractivePermissions });
    return beginRequest(...args);
  };

  // An agent is never told "always": it would write that to its settings, for other sessions too.
  client.options.onPermissionRequest = async ({ raw, inferredKind = "other" }, { signal }) => {
    const action = actionOf(raw.toolCall, inferredKind);
    const isAllowed = await decide(action, signal);
    if (isAllowed === undefined) return undefined;
    if (!isAllowed) {
      refusals++;
      return { outcome: "reject_once" };
    }
    for (const file of action.kind === "edit" ? action.files : [])
      allowed.set(`edit ${file}`, signal);
    if (action.command) allowed.set(`execute ${action.command}`, signal);
    return { outcome: "allow_once" };
  };

  // The only refusal that Codex offers also cancels its turn, so it is told to go on.
  const send = client.prompt.bind(client);
  const prompt: Client["prompt"] = async (sessionId, text, ...rest) => {
    const before = refusals;
    const response = await send(sessionId, text, ...rest);
    const isCancelled = (rest.at(-1) as Authority | undefined)?.signal?.aborted;
    const goesOn = refusals > before && response.stopReason === "cancelled" && !isCancelled;
    return goesOn ? prompt(sessionId, GO_ON, ...rest) : response;
  };
  client.prompt = prompt;

  const mayWrite = filesystem.isWriteApproved.bind(filesystem);
  filesystem.isWriteApproved = async (path, preview, signal) =>
    useUp(`edit ${path}`) ??
    (await decide({ kind: "edit", files: [path] }, signal)) ??
    mayWrite(path, preview, signal);

  const mayRun = terminalManager.isExecuteApproved.bind(terminalManager);
  terminalManager.isExecuteApproved = async (command, signal = new AbortController().signal) =>
    useUp(`execute ${command}`) ??
    (await decide({ kind: "execute", command, files: [] }, signal)) ??
    mayRun(command, signal);
}

/** Claude's title is only the name of its tool, and Gemini's is the command itself. */
function actionOf(toolCall: ToolCallUpdate, kind: string): Action {
  const { title, rawInput: input, locations, content } = toolCall;
  const { command: given, cwd: folder } = (kind === "execute" && INPUT.safeParse(input).data) || {};
  const quote = (word: string): string => (/^[\w./=:-]+$/.test(word) ? word : JSON.stringify(word));
  const command = Array.isArray(given) ? given.map(quote).join(" ") : given;
  const paths = [...(locations ?? []), ...(content ?? []).filter((each) => each.type === "diff")];
  const files = [...new Set(paths.map(({ path }) => path))];
  return { kind, title: title ?? undefined, input, command, folder, files };
}
