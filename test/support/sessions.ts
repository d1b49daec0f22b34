import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";

export const session = (sessionKey = "agent:main:acp:one", more = {}) => ({
  sessionKey,
  agent: "mock",
  mode: "persistent",
  ...more,
});

export function startTurn(runtime, handle, text, more = {}) {
  return runtime.startTurn({ handle, text, mode: "prompt", requestId: randomUUID(), ...more });
}

/** Runs a turn that must complete, and returns the reply. */
export async function say(runtime, handle, text) {
  const turn = startTurn(runtime, handle, text);
  let reply = "";
  for await (const event of turn.events) if (event.type === "text_delta") reply += event.text;
  const result = await turn.result;
  assert.equal(result.status, "completed", result.error?.message);
  return reply;
}

/** The prompt that makes the fixture agent start a command. */
export const runPrompt = (command) => `run ${JSON.stringify(command)}`;

/** The prompt that makes it take these steps. */
export const scriptPrompt = (...steps) => `script ${JSON.stringify(steps)}`;

/** The prompt that makes it start one in a terminal of its client's. */
export const terminalPrompt = ([command, ...args]) =>
  `terminal ${JSON.stringify({ command, args })}`;

export const statesOf = (leases) => leases.map(({ state }) => state);
