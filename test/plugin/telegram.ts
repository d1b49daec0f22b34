import { once } from "node:events";
import { createServer } from "node:http";
import { text as readText } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { until } from "../support/wait.ts";
import { PATIENCE_MS } from "./client.ts";

const USER = { id: 4242, is_bot: false, first_name: "Tester" };
const BOT = { id: 1000, is_bot: true, first_name: "Bot", username: "offline_bot" };
const CHAT = { id: USER.id, type: "private", first_name: USER.first_name };

/** Telegram's Bot API on loopback, with one user in one private chat. */
export async function startTelegram() {
  const [updates, calls] = [[], []];
  let lastId = 100;
  const message = (from, text) => ({
    ...{ message_id: ++lastId, date: Math.floor(Date.now() / 1000), chat: CHAT, from, text },
  });
  const answers = {
    getMe: () => BOT,
    async getUpdates({ offset = 0 }) {
      await setTimeout(200);
      return updates.filter(({ update_id }) => update_id >= offset);
    },
    sendMessage: ({ text }) => message(BOT, text),
    editMessageText: ({ text }) => message(BOT, text),
  };
  const server = createServer(async (request, response) => {
    const method = request.url.split("/").at(-1);
    const body = await readText(request).catch(() => "");
    const params = body.startsWith("{") ? JSON.parse(body) : {};
    if (/^(send|edit)(?!ChatAction)/.test(method)) calls.push({ method, text: params.text });
    const result = (await answers[method]?.(params)) ?? true;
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
      allowFrom: [String(USER.id)],
      streaming: { mode: "off" },
    },
    /** Each request that would show the user something. */
    calls,
    matching,
    write: (text) => updates.push({ update_id: lastId + 1, message: message(USER, text) }),
    /** Resolves to the text of the first message that matches. */
    read: (pattern) =>
      until(`Telegram shows ${pattern}`, () => matching(pattern)[0]?.text, PATIENCE_MS),
    close: () => server.close().closeAllConnections(),
  };
}
