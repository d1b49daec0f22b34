import { once } from "node:events";
import { createServer } from "node:http";
import { text as readText } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { until } from "../support/wait.ts";
import { PATIENCE_MS } from "./client.ts";

export const OWNER = { id: 4242, is_bot: false, first_name: "Owner" };
export const GUEST = { id: 4343, is_bot: false, first_name: "Guest" };
const BOT = { id: 1000, is_bot: true, first_name: "Bot", username: "offline_bot" };

/** Telegram's Bot API on loopback, where each user has a private chat. */
export async function startTelegram() {
  const [updates, calls] = [[], []];
  let lastId = 100;
  const message = (from, text, { id, first_name } = from) => ({
    ...{ message_id: ++lastId, date: Math.floor(Date.now() / 1000), from, text },
    chat: { id, type: "private", first_name },
  });
  const fromBot = ({ text, chat_id: id }) => message(BOT, text, { id: Number(id) });
  const answers = {
    getMe: () => BOT,
    async getUpdates({ offset = 0 }) {
      await setTimeout(200);
      return updates.filter(({ update_id }) => update_id >= offset);
    },
    sendMessage: fromBot,
    editMessageText: fromBot,
  };
  const server = createServer(async (request, response) => {
    const method = request.url.split("/").at(-1);
    const body = await readText(request).catch(() => "");
    const params = body.startsWith("{") ? JSON.parse(body) : {};
    const result = (await answers[method]?.(params)) ?? true;
    const buttons = params.reply_markup?.inline_keyboard
      ?.flat()
      .map((each) => ({ ...each, message: result }));
    if (/^(send|edit)(?!ChatAction)/.test(method))
      calls.push({ method, to: Number(params.chat_id), text: params.text, buttons });
    response
      .setHeader("content-type", "application/json")
      .end(JSON.stringify({ ok: true, result }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  const matching = (pattern) => calls.filter(({ text }) => pattern.test(text));
  return {
    config: {
      botToken: "1000:made-up-token",
      apiRoot: `http://127.0.0.1:${server.address().port}`,
      dmPolicy: "allowlist",
      allowFrom: [String(OWNER.id)],
      streaming: { mode: "off" },
    },
    /** Each request that would show the user something. */
    calls,
    matching,
    write: (text, from = OWNER) =>
      updates.push({ update_id: lastId + 1, message: message(from, text) }),
    press({ message, callback_data: data }) {
      const query = { id: String(++lastId), from: OWNER, chat_instance: "1", message, data };
      updates.push({ update_id: lastId, callback_query: query });
    },
    /** Resolves to the text of the first message that matches. */
    read: (pattern) =>
      until(`Telegram shows ${pattern}`, () => matching(pattern)[0]?.text, PATIENCE_MS),
    close: () => server.close().closeAllConnections(),
  };
}
