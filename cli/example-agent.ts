/** An ACP agent with a real agent's bad habit: it starts a helper, and never stops it. */
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { Readable, Writable } from "node:stream";
import { setTimeout } from "node:timers/promises";
import { agent, ndJsonStream, PROTOCOL_VERSION } from "@agentclientprotocol/sdk";

const WORD_DELAY_MS = 25;

/** Ignores SIGTERM, says its pid, and expires by itself in case nothing stops it. */
const HELPER = `
  process.title = "stubborn-helper";
  process.on("SIGTERM", () => {});
  console.log(String(process.pid));
  setTimeout(() => {}, 60_000);`;
/** Also leaves its parent and its environment behind. */
const DAEMON = `
  const options = { detached: true, env: {}, stdio: "inherit", windowsHide: true };
  require("node:child_process").spawn(process.execPath, ["-e", ${JSON.stringify(HELPER)}], options).unref();`;

async function startHelper(): Promise<number> {
  const script = process.argv.includes("--daemon") ? DAEMON : HELPER;
  const helper = spawn(process.execPath, ["-e", script], {
    detached: true,
    stdio: ["ignore", "pipe", "ignore"],
    windowsHide: true,
  });
  const pid = Number(await once(helper.stdout, "data"));
  helper.stdout.destroy();
  helper.unref();
  return pid;
}

let turn = new AbortController();

process.title = "example-agent";
agent({ name: "example-agent" })
  .onRequest("initialize", () => ({
    protocolVersion: PROTOCOL_VERSION,
    agentCapabilities: { loadSession: true },
  }))
  .onRequest("session/new", () => ({ sessionId: randomUUID() }))
  .onRequest("session/load", () => ({}))
  .onNotification("session/cancel", () => turn.abort())
  .onRequest("session/prompt", async ({ params: { sessionId, prompt }, client }) => {
    const { signal } = (turn = new AbortController());
    const said = prompt.map((block) => (block.type === "text" ? block.text : "")).join("");
    const reply = `You said "${said}". I started a detached helper, pid ${await startHelper()}, that ignores SIGTERM.`;

    for (const text of reply.split(/(?= )/)) {
      if (signal.aborted) return { stopReason: "cancelled" };
      const update = {
        sessionUpdate: "agent_message_chunk",
        content: { type: "text", text },
      } as const;
      await client.notify("session/update", { sessionId, update });
      await setTimeout(WORD_DELAY_MS);
    }
    return { stopReason: "end_turn" };
  })
  .connect(
    ndJsonStream(
      Writable.toWeb(process.stdout),
      Readable.toWeb(process.stdin) as ReadableStream<Uint8Array>,
    ),
  );
