// Gives a host in the guest the real Claude, and a scripted model for it on loopback.
import { join } from "node:path";
import { startModel } from "../../agents/model.ts";
import { CLAUDE, settle } from "../../agents/vendors.ts";

export async function prepareClaude(folder) {
  // The tests' own files turn cgroups off, for the sake of a machine that is not a guest.
  delete process.env.ACPX_LIFECYCLE_CGROUPS;
  const model = await startModel(CLAUDE);
  Object.assign(process.env, settle(CLAUDE, join(folder, "home"), model.url));
  const { willAnswer, lastConversation } = model;
  const command = [process.execPath, "/opt/node_modules/@agentclientprotocol/claude-agent-acp/dist/index.js"];
  return { command, model: { willAnswer, lastConversation } };
}
