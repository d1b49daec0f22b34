/** OpenClaw's own MCP servers, which give an agent the Gateway's tools. The agent starts them. */
import type { McpServer, McpServerStdio } from "@agentclientprotocol/sdk";
import { errorMessage } from "../platform/errors.ts";
import { findBridgeScript } from "./openclaw.ts";

export const BRIDGES = {
  pluginToolsMcpBridge: { name: "openclaw-plugin-tools", script: "plugin-tools-serve.js" },
  openClawToolsMcpBridge: { name: "openclaw-tools", script: "openclaw-tools-serve.js" },
};

export type Bridge = (typeof BRIDGES)[keyof typeof BRIDGES];

const SESSION_VARIABLE = "OPENCLAW_TOOLS_MCP_AGENT_SESSION_KEY";

/** An agent may give its MCP servers an empty environment, and they must still find this Gateway. */
const WHEREABOUTS = [
  "OPENCLAW_HOME",
  "OPENCLAW_PROFILE",
  "OPENCLAW_CONFIG_PATH",
  "OPENCLAW_GATEWAY_PORT",
];

/** Returns the servers for a session. Each acts as that session, and so has its tool policy. */
export function createBridges(
  bridges: Bridge[],
  gatewayStateDir: string,
  warn: (message: string) => void,
): (sessionKey: string) => McpServerStdio[] {
  const servers = bridges.flatMap(({ name, script }) => {
    try {
      return { name, command: process.execPath, args: [findBridgeScript(script)] };
    } catch (error) {
      warn(errorMessage(error));
      return [];
    }
  });
  return (sessionKey) => {
    const env = [
      ...WHEREABOUTS.map((name) => ({ name, value: process.env[name] ?? "" })).filter(
        ({ value }) => value,
      ),
      { name: "OPENCLAW_STATE_DIR", value: gatewayStateDir },
      { name: SESSION_VARIABLE, value: sessionKey },
    ];
    return servers.map((server) => ({ ...server, env }));
  };
}

export function isBridge(server: McpServer): server is McpServerStdio {
  const isOurs = "command" in server && server.command === process.execPath;
  return isOurs && server.env.some(({ name }) => name === SESSION_VARIABLE);
}
