// Gives a host in the guest the real Claude, and a scripted model for it on loopback.
import { startModel } from "../../agents/model.ts";
import { anthropic } from "../../agents/protocols.ts";

const ADAPTER = "/opt/node_modules/@agentclientprotocol/claude-agent-acp/dist/index.js";

/** `env` is what Claude needs besides its model's address. */
export async function prepareClaude(env) {
  const shellCall = (command, more) => ({ name: "Bash", input: { command, ...more } });
  const { url, willAnswer, lastConversation } = await startModel({
    protocol: anthropic,
    shellCall,
  });
  Object.assign(process.env, env, { ANTHROPIC_BASE_URL: url });
  return { command: [process.execPath, ADAPTER], model: { willAnswer, lastConversation } };
}
