/** Each ACP terminal is a leased tree. Output, waiting, killing and releasing stay ACPX's. */
import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { basename, resolve } from "node:path";
import type { CreateTerminalRequest } from "@agentclientprotocol/sdk";
import { intentOf, type LeasedTree } from "../leases/internal.ts";
import { mergeEnvironment } from "../platform/environment.ts";
import { errorMessage } from "../platform/errors.ts";
import { looksLikeScript, shellCommand } from "../platform/shell.ts";
import type { Command } from "../platform/types.ts";
import { waitForExit } from "./agent-process.ts";
import type { Authority, Terminal, TerminalManager } from "./seam.ts";
import type { AgentTrees } from "./trees.ts";

const DEFAULT_OUTPUT_BYTES = 64 * 1024;
const RELEASED = intentOf("closed", "its agent had no more use for it");

export function takeOverTerminals(manager: TerminalManager, agent: AgentTrees): void {
  const trees = new WeakMap<Terminal, LeasedTree>();

  manager.createTerminal = async (params, authority) => {
    const quotedArgs = (params.args ?? []).map((arg) => JSON.stringify(arg));
    const line = [params.command, ...quotedArgs].join(" ");
    const about = { method: "terminal/create", summary: `terminal/create: ${line}` };
    const announce = (status: string, details?: string): void =>
      manager.emitOperation({ ...about, status, details, timestamp: new Date().toISOString() });
    let tree: LeasedTree | undefined;
    assertAuthority(authority);
    announce("running");
    try {
      const isApproved = await manager.isExecuteApproved(line, authority?.signal);
      assertAuthority(authority);
      if (!isApproved) throw new Error("Permission denied for terminal/create");

      const cwd = params.cwd ?? manager.cwd;
      const added = (params.env ?? []).map(({ name, value }) => [name, value] as const);
      const env = mergeEnvironment(agent.own.request.env, Object.fromEntries(added));
      tree = await agent.openTerminal({ command: commandOf(params, cwd), cwd, env });
      const wanted = Math.max(0, Math.round(params.outputByteLimit ?? DEFAULT_OUTPUT_BYTES));
      const terminal = await runCommand(
        tree,
        Math.min(wanted, manager.outputCeilingBytes ?? Infinity),
      );
      void terminal.exitPromise.then(agent.onChange);
      assertAuthority(authority);

      const terminalId = randomUUID();
      trees.set(terminal, tree);
      manager.terminals.set(terminalId, terminal);
      announce("completed", `terminalId=${terminalId}`);
      return { terminalId };
    } catch (error) {
      if (!tree?.ending) await tree?.stop(RELEASED);
      announce("failed", errorMessage(error));
      throw error;
    }
  };
  manager.killProcess = (terminal) =>
    Promise.all([trees.get(terminal)?.stop(RELEASED), terminal.exitPromise]);
}

function assertAuthority(authority: Authority | undefined): void {
  authority?.signal?.throwIfAborted();
  authority?.assertActive?.();
}

/** An agent may send a whole line of script as the command, with no arguments. */
function commandOf({ command, args }: CreateTerminalRequest, cwd: string): Command {
  const isFile = command !== basename(command) && existsSync(resolve(cwd, command));
  const isScript = args === undefined && looksLikeScript(command) && !isFile;
  return isScript ? shellCommand(command) : [command, ...(args ?? [])];
}

/** Starts a command, and keeps the last `limit` bytes of its output. */
async function runCommand(tree: LeasedTree, limit: number): Promise<Terminal> {
  const wrapper = await tree.start();
  const streams = [wrapper.stdout, wrapper.stderr];
  const exitPromise = waitForExit(tree, wrapper, streams);
  const terminal = { process: wrapper, output: Buffer.of(), truncated: false, exitPromise };
  void exitPromise.then((exit) => Object.assign(terminal, exit));
  for (const stream of streams) {
    stream.on("data", (chunk: Buffer) => {
      const output = Buffer.concat([terminal.output, chunk]);
      terminal.truncated ||= output.length > limit;
      // A character that was cut in two goes whole.
      let first = Math.max(0, output.length - limit);
      while (terminal.truncated && (output[first] ?? 0) >> 6 === 0b10) first++;
      terminal.output = output.subarray(first);
    });
  }
  return terminal;
}
