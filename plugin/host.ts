/** The parts of OpenClaw's plugin interface that are used here. */

export type PluginApi = {
  pluginConfig?: unknown;
  runtime: { agent: { session: { getSessionEntry: FindGatewayRow } } };
  registerService(service: {
    id: string;
    start(context: ServiceContext): Promise<void>;
    stop(): Promise<void>;
  }): void;
  registerGatewayMethod(
    name: string,
    handler: (request: { respond: Respond }) => Promise<void>,
    options: { scope: string },
  ): void;
  on(hook: string, handler: () => unknown, options?: object): void;
};

export type ServiceContext = {
  /** The Gateway's own. */
  stateDir: string;
  workspaceDir?: string;
  config: {
    acp?: { allowedAgents?: string[] };
    plugins?: { entries?: Record<string, { enabled?: boolean }> };
  };
  logger: Logger;
};

export type Logger = Record<"debug" | "info" | "warn" | "error", (message: string) => void>;

export type FindGatewayRow = (session: {
  sessionKey: string;
  agentId?: string;
}) => { spawnedBy?: string; parentSessionKey?: string } | undefined;

type Respond = (ok: boolean, payload?: object, error?: { code: string; message: string }) => void;
