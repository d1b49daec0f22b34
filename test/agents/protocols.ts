/**
 * The vendors' streaming protocols. `stream` turns an answer, which is `{ text }` or a tool's
 * `{ call: { name, input } }`, into the events that carry it.
 */
import { randomUUID } from "node:crypto";

const newId = (kind) => `${kind}_${randomUUID().replaceAll("-", "")}`;

export const anthropic = {
  path: /^\/v1\/messages$/,
  conversationOf: ({ messages }) => messages,
  stream({ text, call }, { model }) {
    const usage = { input_tokens: 1, output_tokens: 1 };
    const message = { id: newId("msg"), type: "message", role: "assistant", model, usage };
    const [block, delta] = call
      ? [
          { type: "tool_use", id: newId("toolu"), name: call.name, input: {} },
          { type: "input_json_delta", partial_json: JSON.stringify(call.input) },
        ]
      : [
          { type: "text", text: "" },
          { type: "text_delta", text },
        ];
    return [
      { type: "message_start", message: { ...message, content: [] } },
      { type: "content_block_start", index: 0, content_block: block },
      { type: "content_block_delta", index: 0, delta },
      { type: "content_block_stop", index: 0 },
      { type: "message_delta", delta: { stop_reason: call ? "tool_use" : "end_turn" }, usage },
      { type: "message_stop" },
    ];
  },
};

export const openAi = {
  path: /^\/responses$/,
  conversationOf: ({ input }) => input,
  stream({ text, call }) {
    const response = { id: newId("resp") };
    const usage = { input_tokens: 1, output_tokens: 1, total_tokens: 2 };
    const message = { type: "message", id: newId("msg"), role: "assistant", content: [] };
    const item = call
      ? {
          type: "function_call",
          call_id: newId("call"),
          name: call.name,
          arguments: JSON.stringify(call.input),
        }
      : { ...message, content: [{ type: "output_text", text }] };
    return [
      { type: "response.created", response },
      { type: "response.output_item.added", output_index: 0, item: call ? item : message },
      ...(call ? [] : [{ type: "response.output_text.delta", item_id: item.id, delta: text }]),
      { type: "response.output_item.done", output_index: 0, item },
      { type: "response.completed", response: { ...response, usage } },
    ];
  },
};

export const google = {
  path: /:streamGenerateContent$/,
  conversationOf: ({ contents }) => contents,
  stream({ text, call }) {
    const part = call ? { functionCall: { name: call.name, args: call.input } } : { text };
    return [{ candidates: [{ content: { role: "model", parts: [part] }, finishReason: "STOP" }] }];
  },
};
