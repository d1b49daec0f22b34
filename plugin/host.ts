/** The parts of OpenClaw's plugin interface that are used here. */
import type { Command } from "commander";

export type PluginApi = {
  /** Where the plugin is installed. */
  rootDir: string;
  /** A Gateway runs the services of the copy that is loaded as "full". */
  registrationMode: string;
  pluginConfig?: unknown;
  runtime: {
    agent: { session: { getSessionEntry: FindGatewayRow } };
    config?: { current(): GatewayConfig };
  };
  registerService(service: Service): void;
  registerReload(policy: { hotPrefixes: string[] }): void;
  registerCli(
    add: (context: { program: Command; workspaceDir?: string }) => Promise<void>,
    options: { descriptors: object[] },
  ): void;
  registerGatewayMethod(
    name: string,
    handler: (request: MethodRequest) => Promise<void>,
    options: { scope: string },
  ): void;
  on(hook: string, handler: (...args: unknown[]) => unknown, options?: object): void;
};

export type Service = {
  id: string;
  start(context: ServiceContext): Promise<void>;
  stop?(): Promise<void>;
  /** A change under one of these restarts this service. */
  reload?: { configPrefixes: string[] };
  /** Ours. Called through core's view of the service, it makes a reload wait. */
  waitFor?(turn: Promise<unknown>): Promise<unknown>;
};

export type ServiceContext = {
  /** The Gateway's own. */
  stateDir: string;
  workspaceDir?: string;
  config: GatewayConfig;
  logger: Logger;
  serviceHealth?: ServiceHealth;
  gatewayEvents?: {
    emit(name: string, payload: unknown, options: { scope: string }): void;
    /** Returns the means to stop. */
    onSessionsChanged?(handler: (event: { sessionKey: string }) => void): () => void;
  };
};

export type GatewayConfig = {
  acp?: {
    allowedAgents?: string[];
    enabled?: boolean;
    backend?: string;
    dispatch?: { enabled?: boolean };
  };
  gateway?: { auth?: unknown; remote?: unknown };
  channels?: unknown;
  hooks?: unknown;
  cron?: unknown;
  plugins?: { entries?: Record<string, { enabled?: boolean; config?: unknown }> };
};

export type ServiceHealth = { reportFailure(error: Error): void; clearFailure(): void };

export type Logger = Record<"debug" | "info" | "warn" | "error", (message: string) => void>;

export type FindGatewayRow = (session: {
  sessionKey: string;
  agentId?: string;
}) => { spawnedBy?: string; parentSessionKey?: string; label?: string } | undefined;

export type MethodRequest = {
  params?: unknown;
  client?: { connect?: { client?: { id?: string; displayName?: string } } } | null;
  respond(ok: boolean, payload?: object, error?: { code: string; message: string }): void;
};
