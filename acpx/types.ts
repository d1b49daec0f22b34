import type { McpServer } from "@agentclientprotocol/sdk";
import type { AcpRuntimeOptions, AcpxRuntime } from "acpx/runtime";
import type { Command } from "../platform/types.ts";

export type {
  AcpRuntimeEnsureInput,
  AcpRuntimeEvent,
  AcpRuntimeHandle,
  AcpRuntimeTurnInput,
  AcpRuntimeTurnResult,
} from "acpx/runtime";

/** Every public method of ACPX's runtime. */
export type ControlledRuntime = Pick<AcpxRuntime, keyof AcpxRuntime>;

export type Turn = ReturnType<AcpxRuntime["startTurn"]>;

/** ACPX's runtime options, which are passed on. The session store is the controller's. */
export type AcpxOptions = Partial<Omit<AcpRuntimeOptions, "sessionStore" | "agentProcessEnv">> & {
  /** On top of the host's environment. A variable given as `undefined` is withheld. */
  agentProcessEnv?: NodeJS.ProcessEnv;
  /** Commands by agent name, on top of ACPX's built-in agents. */
  agents?: Record<string, string | string[]>;
};

/** What an agent wants to do. `kind` is ACP's kind of tool, and the rest is as far as the agent has said. */
export type Action = {
  kind: string;
  title?: string;
  command?: string;
  folder?: string;
  files: string[];
  input?: unknown;
};

/** Resolves to whether the action may be taken, or to undefined if there is nobody to ask. */
export type AskPermission = (action: Action, signal: AbortSignal) => Promise<boolean | undefined>;

/** An agent that is about to be started. */
export type Launch = {
  readonly key: string;
  /** Its name, which a record of plain ACPX does not have. */
  readonly agent?: string;
  /** The agent's own id for the conversation that it is to resume. */
  readonly sessionId?: string;
  readonly model?: string;
  command: Command;
  /** A variable that is here as `undefined` is withheld, from the session's terminals too. */
  env: NodeJS.ProcessEnv;
  mcpServers: McpServer[];
  /** Undefined if the options give none for this agent. */
  lateOutputMs?: number;
  /** False offers the agent no access to files through its client. */
  fs?: boolean;
  /** Comes between `permissionMode` and `nonInteractivePermissions`. */
  askPermission?: AskPermission;
};

/** Where a host applies what it knows of particular agents. Nothing that it changes is stored. */
export type PrepareLaunch = (launch: Launch) => Promise<Launch>;
