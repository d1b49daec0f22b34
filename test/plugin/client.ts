import { randomUUID } from "node:crypto";
import { until } from "../support/wait.ts";

export const PATIENCE_MS = 600_000;
const ALL_SCOPES = ["operator.admin", "operator.read", "operator.write"];

/** An operator's connection to a Gateway. */
export async function connect({ port, token }, scopes = ALL_SCOPES) {
  const socket = new WebSocket(`ws://127.0.0.1:${port}`);
  const frames = [];
  socket.onmessage = ({ data }) => frames.push(JSON.parse(data));
  const receive = (what, matches) =>
    until(
      what,
      () => {
        const frame = frames.find(matches);
        if (!frame && socket.readyState === WebSocket.CLOSED)
          throw new Error(`disconnected before ${what}`);
        return frame;
      },
      PATIENCE_MS,
    );

  async function call(method, params = {}) {
    const id = randomUUID();
    socket.send(JSON.stringify({ type: "req", id, method, params }));
    const { ok, payload, error } = await receive(`${method} answers`, (frame) => frame.id === id);
    if (!ok) throw new Error(`${method}: ${error.message}`);
    return payload;
  }

  /** Resolves to how the run ended, and what it said. */
  async function send(sessionKey, message) {
    const runId = randomUUID();
    await call("chat.send", { sessionKey, message, idempotencyKey: runId });
    const { payload } = await receive(
      `"${message}" is answered`,
      ({ event, payload }) =>
        event === "chat" &&
        payload.runId === runId &&
        ["final", "error", "aborted"].includes(payload.state),
    );
    const text = payload.message?.content?.map((part) => part.text).join("");
    return { state: payload.state, text: text ?? payload.errorMessage ?? "" };
  }

  await receive("the challenge comes", ({ event }) => event === "connect.challenge");
  await call("connect", {
    minProtocol: 3,
    maxProtocol: 4,
    client: { id: "gateway-client", mode: "backend", version: "1", platform: process.platform },
    role: "operator",
    scopes,
    // As the Control UI does. Only an administrator or an approver is then asked.
    caps: ["approvals"],
    auth: { token },
  });
  const events = (name) =>
    frames.filter(({ event }) => event === name).map(({ payload }) => payload);
  return { call, send, events, close: () => socket.close() };
}
