import { isRequest, type Message, type RequestId } from "./types.ts";

export const CANCELLED = "notifications/cancelled";

/** What a client and one run of a server still owe each other. */
export class Traffic {
  /** The client's requests that have no answer yet. */
  readonly calls = new Map<RequestId | undefined, Message>();
  /** The server's, such as a question for the user. */
  readonly questions = new Map<RequestId | undefined, Message>();
  /** A call that has become a task is answered at once. Its work goes on, and its result waits in the server. */
  readonly #tasks = new Set<unknown>();

  get isQuiet(): boolean {
    return this.calls.size + this.questions.size + this.#tasks.size === 0;
  }

  noteSent(message: Message): void {
    note(message, this.calls, this.questions);
  }

  /** Returns the call that the message answers, if it is an answer. */
  noteReceived(message: Message): Message | undefined {
    const call = note(message, this.questions, this.calls);
    const task = message.result?.task as { taskId?: unknown } | undefined;
    if (task?.taskId !== undefined) this.#tasks.add(task.taskId);

    const isCollected = ["tasks/result", "tasks/cancel"].includes(call?.method ?? "");
    const hasNoResult = ["failed", "cancelled"].includes(String(message.result?.status));
    if (isCollected || hasNoResult) this.#tasks.delete(call?.params?.taskId);
    return call;
  }
}

function note(
  message: Message,
  senders: Traffic["calls"],
  receivers: Traffic["calls"],
): Message | undefined {
  if (isRequest(message)) senders.set(message.id, message);
  if (message.method === CANCELLED) senders.delete(message.params?.requestId as RequestId);
  if (message.method !== undefined) return undefined;
  const request = receivers.get(message.id);
  receivers.delete(message.id);
  return request;
}
