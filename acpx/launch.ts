import type { McpServer } from "@agentclientprotocol/sdk";
import type { Command } from "../platform/types.ts";

/** An agent that is about to be started. */
export type Launch = {
  /** Its name, which a record of plain ACPX does not have. */
  readonly agent?: string;
  /** The agent's own id for the conversation that it is to resume. */
  readonly sessionId?: string;
  readonly model?: string;
  command: Command;
  /** A variable that is here as `undefined` is withheld, from the session's terminals too. */
  env: NodeJS.ProcessEnv;
  mcpServers: McpServer[];
};

/** Where a host applies what it knows of particular agents. Nothing that it changes is stored. */
export type PrepareLaunch = (launch: Launch) => Promise<Launch>;

/** What a server is given, any of which may be a secret. */
export function settingsOf(server: McpServer): NodeJS.ProcessEnv {
  type Pairs = { name: string; value: string }[];
  const given: { name: string; env?: Pairs; headers?: Pairs; args?: string[]; url?: string } =
    server;
  const { env = [], headers = [], args = [], url } = given;
  const words = args.map((value, index) => ({ name: String(index), value }));
  const pairs = [...env, ...headers, ...words.filter(({ value }) => !/^-[\w-]*$/.test(value))];
  return { url, ...Object.fromEntries(pairs.map(({ name, value }) => [name, value])) };
}
