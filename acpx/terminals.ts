/** Each ACP terminal is a leased tree. Output, waiting, killing and releasing stay ACPX's. */
import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { basename, resolve } from "node:path";
import type { CreateTerminalRequest } from "@agentclientprotocol/sdk";
import {
  drained,
  intentOf,
  whenClosed,
  type LeasedTree,
  type WrapperProcess,
} from "../leases/internal.ts";
import { mergeEnvironment } from "../platform/environment.ts";
import { errorMessage } from "../platform/errors.ts";
import { looksLikeScript, shellCommand } from "../platform/shell.ts";
import type { Command } from "../platform/types.ts";
import { exitFieldsOf } from "./agent-process.ts";
import { assertAuthority, type Authority, type Terminal, type TerminalManager } from "./seam.ts";
import type { AgentTrees } from "./trees.ts";

const DEFAULT_OUTPUT_BYTES = 64 * 1024;
const RELEASED = intentOf("closed", "its agent had no more use for it");

export function takeOverTerminals(manager: TerminalManager, agent: AgentTrees): void {
  const trees = new WeakMap<Terminal, LeasedTree>();

  async function create(params: CreateTerminalRequest, authority?: Authority): Promise<string> {
    const cwd = params.cwd ?? manager.cwd;
    const added = (params.env ?? []).map(({ name, value }) => [name, value] as const);
    const env = mergeEnvironment(agent.own.request.env, Object.fromEntries(added));
    const { tree, wrapper } = await agent.startTerminal({
      command: commandOf(params, cwd),
      cwd,
      env,
    });
    try {
      assertAuthority(authority);
    } catch (error) {
      await tree.stop(RELEASED);
      throw error;
    }

    const wanted = Math.max(0, Math.round(params.outputByteLimit ?? DEFAULT_OUTPUT_BYTES));
    const terminal = watch(wrapper, tree, Math.min(wanted, manager.outputCeilingBytes ?? Infinity));
    const terminalId = randomUUID();
    trees.set(terminal, tree);
    manager.terminals.set(terminalId, terminal);
    return terminalId;
  }

  manager.createTerminal = async (params, authority) => {
    assertAuthority(authority);
    const line = [params.command, ...(params.args ?? []).map((arg) => JSON.stringify(arg))].join(
      " ",
    );
    const announce = (status: string, details?: string): void => {
      const method = "terminal/create";
      const about = { method, summary: `${method}: ${line}`, timestamp: new Date().toISOString() };
      manager.emitOperation({ ...about, status, ...(details !== undefined && { details }) });
    };
    announce("running");
    try {
      const isApproved = await manager.isExecuteApproved(line, authority?.signal);
      assertAuthority(authority);
      if (!isApproved) throw new Error("Permission denied for terminal/create");
      const terminalId = await create(params, authority);
      announce("completed", `terminalId=${terminalId}`);
      return { terminalId };
    } catch (error) {
      announce("failed", errorMessage(error));
      throw error;
    }
  };
  manager.killProcess = async (terminal) => {
    await Promise.all([trees.get(terminal)?.stop(RELEASED), terminal.exitPromise]);
  };
}

/** An agent may send a whole line of script as the command, with no arguments. */
function commandOf({ command, args }: CreateTerminalRequest, cwd: string): Command {
  const isFile = command !== basename(command) && existsSync(resolve(cwd, command));
  const isScript = args === undefined && looksLikeScript(command) && !isFile;
  return isScript ? shellCommand(command) : [command, ...(args ?? [])];
}

function watch(wrapper: WrapperProcess, tree: LeasedTree, limit: number): Terminal {
  const streams = [wrapper.stdout, wrapper.stderr];
  const outputClosed = Promise.all(streams.map(whenClosed));
  const exitPromise = Promise.race([wrapper.commandExited, tree.ended]).then(async () => {
    await drained(outputClosed);
    Object.assign(terminal, exitFieldsOf(wrapper));
    return exitFieldsOf(wrapper);
  });
  const terminal: Terminal = {
    process: wrapper,
    output: Buffer.alloc(0),
    truncated: false,
    exitPromise,
  };

  for (const stream of streams) {
    stream.on("data", (chunk: Buffer) => {
      const output = Buffer.concat([terminal.output, chunk]);
      terminal.truncated ||= output.length > limit;
      terminal.output = terminal.truncated ? lastCharacters(output, limit) : output;
    });
  }
  return terminal;
}

/** At most so many bytes, and none of a character that was cut in two. */
function lastCharacters(bytes: Buffer, limit: number): Buffer {
  const tail = bytes.subarray(Math.max(0, bytes.length - limit));
  const start = tail.findIndex((byte) => byte >> 6 !== 0b10);
  return tail.subarray(start < 0 ? tail.length : start);
}
