/** The private parts of ACPX that we use or replace. ACPX is pinned, and they are checked at start-up. */
import type * as Acp from "@agentclientprotocol/sdk";
import type {
  AcpPermissionHandler,
  AcpProcessLaunch,
  AcpProcessLifecycle,
  AcpProcessStarted,
  AcpSessionRecord,
  AcpxRuntime,
} from "acpx/runtime";
import * as z from "zod";
import type { AgentProcess, Exit } from "./agent-process.ts";

/** Declares the type of a part. Only its presence can be checked. */
const part = z.custom;

/** A caller's say in whether its request still stands. */
export type Authority = { signal?: AbortSignal; assertActive?: () => void };
export type SpawnOptions = { cwd: string; env: NodeJS.ProcessEnv };
export type SpawnPlan = { spawnCommand: string; args: string[]; spawnOptions: SpawnOptions };
export type Spawned = { child: AgentProcess; process: AcpProcessStarted };

/** What ACPX's own output, wait, kill and release read of a terminal. */
export type Terminal = Partial<Exit> & {
  process: { stdout: { destroy(): unknown }; stderr: { destroy(): unknown } };
  output: Buffer;
  truncated: boolean;
  exitPromise: Promise<Exit>;
};

const TERMINAL_MANAGER = z.object({
  cwd: part<string>(),
  outputCeilingBytes: part<number | undefined>(),
  terminals: part<Map<string, Terminal>>(),
  createTerminal: part<(params: Acp.CreateTerminalRequest, by?: Authority) => Promise<object>>(),
  killProcess: part<(terminal: Terminal) => Promise<unknown>>(),
  isExecuteApproved: part<(commandLine: string, signal?: AbortSignal) => Promise<boolean>>(),
  emitOperation: part<(operation: Record<string, string | undefined>) => void>(),
});

const FILESYSTEM = z.object({
  isWriteApproved: part<(path: string, preview: string, signal: AbortSignal) => Promise<boolean>>(),
});

type Permissions = { permissionMode?: string; nonInteractivePermissions?: string };
type ClientOptions = Permissions & {
  fs?: boolean;
  onPermissionRequest?: AcpPermissionHandler;
  cwd: string;
  agentCommand: string;
  agentArgv?: string[];
  agentProcessEnv?: NodeJS.ProcessEnv;
  sessionOptions?: { env?: NodeJS.ProcessEnv; model?: string };
  mcpServers?: Acp.McpServer[];
  processLifecycle?: AcpProcessLifecycle;
};
export type Prompt = string | Acp.ContentBlock[];
type Send = (sessionId: string, prompt: Prompt, ...rest: unknown[]) => Promise<Acp.PromptResponse>;
type Wait = { idleMs: number; timeoutMs: number };
type Words = [command: string, args: string[]];
type Reopen = (sessionId: string, cwd: string, ...rest: unknown[]) => Promise<unknown>;
type Exited = [exitCode: number | null, signal: string | null, exitedAt: string];

const CLIENT = z.object({
  options: part<ClientOptions>(),
  terminalManager: part<TerminalManager>(),
  filesystem: part<z.infer<typeof FILESYSTEM>>(),
  /** Called as each request of the agent's begins: for a permission, a file or a terminal. */
  captureDelegatedRequestOwner: part<(...args: unknown[]) => unknown>(),
  updateRuntimeOptions: part<(changes: Permissions) => void>(),
  agent: part<AgentProcess | undefined>(),
  initializeResult: part<Acp.InitializeResponse | undefined>(),
  /** Set once the agent's end of the connection has gone. */
  lastAgentExit: part<object | undefined>(),
  spawnAgentProcess: part<(plan: SpawnPlan) => Promise<Spawned>>(),
  cleanupAgentProcess: part<(child: AgentProcess) => Promise<void>>(),
  readAgentCommandOutput: part<(...args: [...Words, number, SpawnOptions]) => Promise<unknown>>(),
  prepareProcessLaunch: part<(...args: [...Words, SpawnOptions]) => { launch: AcpProcessLaunch }>(),
  startedProcess: part<(launch: AcpProcessLaunch, pid: number) => AcpProcessStarted>(),
  detachAgentHandles: part<(child: AgentProcess, unref: boolean) => void>(),
  notifyProcessSpawnFailure: part<(launch: AcpProcessLaunch, error: unknown) => void>(),
  notifyProcessExit: part<(started: AcpProcessStarted, ...exit: Exited) => void>(),
  start: part<() => Promise<void>>(),
  createSession: part<(cwd?: string) => Promise<{ sessionId: string }>>(),
  loadSessionWithOptions: part<Reopen>(),
  resumeSession: part<Reopen>(),
  setSessionMode: part<(sessionId: string, modeId: string, by?: Authority) => Promise<void>>(),
  closeSession: part<(sessionId: string) => Promise<void>>(),
  handleSessionUpdate: part<(notification: Acp.SessionNotification) => Promise<void>>(),
  prompt: part<Send>(),
  waitForSessionUpdatesIdle: part<(wait?: Wait) => Promise<void>>(),
  getConnection: part<() => { agent: { request(method: string, params: object): unknown } }>(),
  loadedSessionId: part<string | undefined>(),
  hasLiveConnection: part<() => boolean>(),
  hasUnresolvedPrompt: part<() => boolean>(),
  supportsLoadSession: part<() => boolean>(),
  supportsResumeSession: part<() => boolean>(),
  close: part<() => Promise<void>>(),
});

/** An owner is what ACPX keeps for an agent between calls: its client, and its record in memory. */
const MANAGER = z.object({
  createClient: part<(options: object) => Client>(),
  createTurnClient: part<(record: AcpSessionRecord) => Client>(),
  connectRuntimeTurnClient: part<(task: object, turn: object) => Promise<unknown>>(),
  createSessionOwner: part<(input: object) => object>(),
  attachIdleProjection: part<(owner: object, record: AcpSessionRecord) => void>(),
  retainInitializedSessionOwner: part<(owner: object, record: AcpSessionRecord) => Promise<void>>(),
  withManagerLock: part<(locks: unknown, key: string, run: () => Promise<unknown>) => unknown>(),
});

const RUNTIME = z.object({ getManager: part<() => Promise<Manager>>() });

export type TerminalManager = z.infer<typeof TERMINAL_MANAGER>;
export type Client = z.infer<typeof CLIENT>;
export type Manager = z.infer<typeof MANAGER>;

/** Throws if this ACPX differs. */
export async function checkSeam(runtime: AcpxRuntime): Promise<void> {
  const manager = requireParts(await managerOf(runtime), MANAGER);
  const client = manager.createClient({ agentCommand: "-", cwd: ".", permissionMode: "deny-all" });
  requireParts(requireParts(client, CLIENT).terminalManager, TERMINAL_MANAGER);
  requireParts(client.filesystem, FILESYSTEM);
}

export function managerOf(runtime: AcpxRuntime): Promise<Manager> {
  return requireParts(runtime, RUNTIME).getManager();
}

function requireParts<Parts extends z.ZodObject>(object: object, parts: Parts): z.infer<Parts> {
  const missing = Object.keys(parts.shape).filter((name) => !(name in object));
  if (missing.length === 0) return object as z.infer<Parts>;
  throw new Error(
    `This ACPX has no ${missing.join(", ")}, so its agents could not be held under leases. ` +
      "Install the version of acpx that acpx-lifecycle's package.json names.",
  );
}
