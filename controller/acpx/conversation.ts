import { randomUUID } from "node:crypto";
import type { AcpRuntimeTurnResult, AcpSessionRecord } from "acpx/runtime";
import { handleOf, type Engine } from "./engine.ts";
import type { RecordSummary } from "./records.ts";

export type HistoryMessage = { role: "user" | "agent"; text: string };
export type Reply = { text: string; result: AcpRuntimeTurnResult };

/** What was said, without thoughts, attachments or tool calls. */
export async function readHistory(engine: Engine, recordId: string): Promise<HistoryMessage[]> {
  const record = await engine.store.load(recordId);
  return record?.messages.flatMap(toHistory) ?? [];
}

export async function sendMessage(
  engine: Engine,
  record: RecordSummary,
  agent: string,
  text: string,
): Promise<Reply> {
  const handle = handleOf(record, agent);
  const turn = engine.acpx.startTurn({ handle, text, mode: "prompt", requestId: randomUUID() });
  let reply = "";
  for await (const event of turn.events) {
    if (event.type === "text_delta" && event.stream !== "thought") reply += event.text;
  }
  return { text: reply, result: await turn.result };
}

function toHistory(message: AcpSessionRecord["messages"][number]): HistoryMessage[] {
  if (message === "Resume") return [];
  const { content } = "User" in message ? message.User : message.Agent;
  const text = content.map((part) => ("Text" in part ? part.Text : "")).join("");
  return [{ role: "User" in message ? "user" : "agent", text }];
}
