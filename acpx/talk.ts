import { randomUUID } from "node:crypto";
import type { AcpRuntimeHandle, AcpSessionRecord } from "acpx/runtime";
import type { HistoryMessage, Reply } from "../owners/index.ts";
import type { ControlledRuntime } from "./types.ts";

/** What was said, without thoughts, attachments or tool calls. */
export function historyOf({ messages }: AcpSessionRecord): HistoryMessage[] {
  return messages.flatMap((message) => {
    if (message === "Resume") return [];
    const { content } = "User" in message ? message.User : message.Agent;
    const text = content.map((part) => ("Text" in part ? part.Text : "")).join("");
    return { role: "User" in message ? "user" : "agent", text };
  });
}

/** Runs one turn, and gathers what the agent says in it. */
export async function sendMessage(
  runtime: Pick<ControlledRuntime, "startTurn">,
  handle: AcpRuntimeHandle,
  text: string,
  onText?: (text: string) => void,
): Promise<Reply> {
  const turn = runtime.startTurn({ handle, text, mode: "prompt", requestId: randomUUID() });
  let reply = "";
  for await (const event of turn.events) {
    if (event.type !== "text_delta" || event.stream === "thought") continue;
    reply += event.text;
    onText?.(event.text);
  }
  return { text: reply, result: await turn.result };
}
