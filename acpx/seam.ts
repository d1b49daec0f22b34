/** The private parts of ACPX that we use or replace. ACPX is pinned, and they are checked at start-up. */
import type {
  CreateTerminalRequest,
  McpServer,
  SessionNotification,
} from "@agentclientprotocol/sdk";
import type {
  AcpProcessLaunch,
  AcpProcessLifecycle,
  AcpProcessStarted,
  AcpSessionRecord,
  AcpxRuntime,
} from "acpx/runtime";
import type { AgentProcess, ExitFields } from "./agent-process.ts";

/** A caller's say in whether its request still stands. */
export type Authority = { signal?: AbortSignal; assertActive?: () => void };
export type SpawnOptions = { cwd: string; env: NodeJS.ProcessEnv };
export type SpawnPlan = { spawnCommand: string; args: string[]; spawnOptions: SpawnOptions };

/** What ACPX's own output, wait, kill and release read of a terminal. */
export type Terminal = Partial<ExitFields> & {
  process: { stdout: { destroy(): unknown }; stderr: { destroy(): unknown } };
  output: Buffer;
  truncated: boolean;
  exitPromise: Promise<ExitFields>;
};

export type TerminalManager = {
  cwd: string;
  outputCeilingBytes?: number;
  terminals: Map<string, Terminal>;
  createTerminal(
    params: CreateTerminalRequest,
    authority?: Authority,
  ): Promise<{ terminalId: string }>;
  killProcess(terminal: Terminal): Promise<void>;
  isExecuteApproved(commandLine: string, signal?: AbortSignal): Promise<boolean>;
  emitOperation(operation: Record<string, string>): void;
};

type Reopen = (sessionId: string, cwd: string, ...rest: unknown[]) => Promise<unknown>;

export type ClientOptions = {
  agentCommand: string;
  agentArgv?: string[];
  agentProcessEnv?: NodeJS.ProcessEnv;
  sessionOptions?: { env?: NodeJS.ProcessEnv; model?: string };
  mcpServers?: McpServer[];
  processLifecycle?: AcpProcessLifecycle;
};

export type Client = {
  options: ClientOptions;
  terminalManager: TerminalManager;
  initializeResult?: Pick<AcpSessionRecord, "protocolVersion" | "agentCapabilities">;
  /** Set once the agent's end of the connection has gone. */
  lastAgentExit?: unknown;
  spawnAgentProcess(plan: SpawnPlan): Promise<{ child: AgentProcess; process: AcpProcessStarted }>;
  cleanupAgentProcess(child: AgentProcess): Promise<void>;
  readAgentCommandOutput(
    command: string,
    args: string[],
    timeoutMs: number,
    options: SpawnOptions,
  ): Promise<string | undefined>;
  prepareProcessLaunch(
    command: string,
    args: string[],
    options: SpawnOptions,
  ): { launch: AcpProcessLaunch };
  startedProcess(launch: AcpProcessLaunch, pid: number): AcpProcessStarted;
  detachAgentHandles(child: AgentProcess, unref: boolean): void;
  notifyProcessSpawnFailure(launch: AcpProcessLaunch, error: unknown): void;
  notifyProcessExit(
    started: AcpProcessStarted,
    exitCode: number | null,
    signal: string | null,
    exitedAt: string,
  ): void;
  start(): Promise<void>;
  createSession(cwd?: string): Promise<{ sessionId: string }>;
  loadSessionWithOptions: Reopen;
  resumeSession: Reopen;
  setSessionMode(sessionId: string, modeId: string, ...rest: unknown[]): Promise<void>;
  closeSession(sessionId: string): Promise<void>;
  handleSessionUpdate(notification: SessionNotification): Promise<void>;
  hasLiveConnection(): boolean;
  hasUnresolvedPrompt(): boolean;
  supportsLoadSession(): boolean;
  supportsResumeSession(): boolean;
  close(): Promise<void>;
};

type Mode = "persistent" | "oneshot";

/** An owner is what ACPX keeps for an agent between calls: its client, and its record in memory. */
export type Manager = {
  createClient(options: object): Client;
  createTurnClient(record: AcpSessionRecord): Client;
  connectRuntimeTurnClient(
    task: { input: { sessionMode: Mode }; state: object },
    turn: { client: Client; record: AcpSessionRecord },
  ): Promise<unknown>;
  createSessionOwner(input: { client: Client; sessionKey: string; mode: Mode }): object;
  attachIdleProjection(owner: object, record: AcpSessionRecord): void;
  retainInitializedSessionOwner(owner: object, record: AcpSessionRecord): Promise<void>;
  withManagerLock(locks: unknown, key: string, run: () => Promise<unknown>): Promise<unknown>;
};

const MANAGER_PARTS: (keyof Manager)[] = [
  ...(["createClient", "createTurnClient", "connectRuntimeTurnClient", "withManagerLock"] as const),
  ...(["createSessionOwner", "attachIdleProjection", "retainInitializedSessionOwner"] as const),
];
const CLIENT_PARTS: (keyof Client)[] = [
  ...(["options", "terminalManager", "spawnAgentProcess", "cleanupAgentProcess", "close"] as const),
  ...([
    "readAgentCommandOutput",
    "prepareProcessLaunch",
    "startedProcess",
    "closeSession",
  ] as const),
  ...(["detachAgentHandles", "notifyProcessSpawnFailure", "notifyProcessExit", "start"] as const),
  ...(["createSession", "loadSessionWithOptions", "resumeSession", "setSessionMode"] as const),
  ...(["supportsLoadSession", "supportsResumeSession", "handleSessionUpdate"] as const),
  ...(["initializeResult", "lastAgentExit", "hasLiveConnection", "hasUnresolvedPrompt"] as const),
];
const TERMINAL_PARTS: (keyof TerminalManager)[] = [
  ...(["cwd", "terminals", "createTerminal", "killProcess"] as const),
  ...(["isExecuteApproved", "emitOperation", "outputCeilingBytes"] as const),
];

/** Throws if this ACPX differs. */
export async function checkSeam(runtime: AcpxRuntime): Promise<void> {
  const manager = requireParts<Manager>(await managerOf(runtime), MANAGER_PARTS);
  const sample = manager.createClient({
    agentCommand: "none",
    cwd: ".",
    permissionMode: "deny-all",
  });
  requireParts(requireParts<Client>(sample, CLIENT_PARTS).terminalManager, TERMINAL_PARTS);
}

export function managerOf(runtime: AcpxRuntime): Promise<Manager> {
  return requireParts<{ getManager(): Promise<Manager> }>(runtime, ["getManager"]).getManager();
}

export function assertAuthority(authority: Authority | undefined): void {
  authority?.signal?.throwIfAborted();
  authority?.assertActive?.();
}

function requireParts<T>(object: object, parts: (keyof T & string)[]): T {
  const missing = parts.filter((part) => !(part in object));
  if (missing.length === 0) return object as T;
  throw new Error(
    `This ACPX has no ${missing.join(", ")}, so its agents could not be held under leases. ` +
      "Install the version of acpx that acpx-lifecycle's package.json names.",
  );
}
