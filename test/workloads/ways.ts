/**
 * The ways to run a program. `start` gives its three streams and `exited`, which resolves to its exit
 * code or signal once all that this way waits for is over. `front` goes before a typed command.
 */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { homedir } from "node:os";
import { join } from "node:path";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { SupervisedStdioTransport } from "acpx-lifecycle/mcp";
import { CLI, WRAPPER } from "../support/paths.ts";

function inFront(name, front) {
  const start = async (command, options) => {
    const [program, ...args] = [...front, ...command];
    const child = spawn(program, args, options);
    const exited = once(child, "exit").then(([code, signal]) => signal ?? code);
    const { stdin, stdout, stderr } = child;
    return { stdin, stdout, stderr, exited, stop: () => (stdin.end(), exited) };
  };
  const transport = (parameters) => new StdioClientTransport(parameters);
  return { name, open: async () => ({ front, start, transport }) };
}

export const PLAINLY = inFront("plainly", []);

export const UNDER_WRAPPER = inFront("under the wrapper", [WRAPPER, "--no-handshake", "--"]);

/** With the flags that the manual gives for an editor's settings. */
export const UNDER_EDITORS_WRAPPER = inFront("under the wrapper", [
  ...[WRAPPER, "--no-handshake", "--eof-grace-ms", "2000", "--"],
]);

export const WITHOUT_SHARING = inFront("with --no-keep-shared", [
  ...[WRAPPER, "--no-handshake", "--no-keep-shared", "--"],
]);

const EXEC = ["node", CLI, "exec", "--state-dir", join(homedir(), "exec")];

export const UNDER_EXEC = inFront("under exec", [...EXEC, "--"]);

/** Whatever runs under a lone wrapper is run under `exec` too. */
export const EXEC_FOR = new Map([
  [UNDER_WRAPPER, UNDER_EXEC],
  [UNDER_EDITORS_WRAPPER, UNDER_EXEC],
  [
    WITHOUT_SHARING,
    inFront("under exec, with --no-keep-shared", [...EXEC, "--no-keep-shared", "--"]),
  ],
]);

let lastStart = Promise.resolve();

/** A host takes its own home and display for the user's, and this process is every desk's host. */
function asUserOf({ env }, start) {
  const become = ({ HOME, DISPLAY = "" }) => Object.assign(process.env, { HOME, DISPLAY });
  const started = lastStart.then(() => {
    const own = { ...process.env };
    become(env);
    return start().finally(() => become(own));
  });
  lastStart = started.catch(() => {});
  return started;
}

export const UNDER_SUPERVISOR = {
  name: "under the supervisor",
  async open(scene) {
    const supervisor = await scene.supervisor({ graceMs: undefined });
    const start = async ([program, ...args], options) => {
      const tree = await asUserOf(options, () => supervisor.spawn(program, args, options));
      const exited = tree.ended.then(({ exitCode, signal }) => signal ?? exitCode);
      const { stdin, stdout, stderr } = tree;
      return { stdin, stdout, stderr, exited, stop: () => tree.stop().then(() => exited) };
    };
    const transport = (parameters) => new SupervisedStdioTransport({ supervisor, ...parameters });
    return { start, transport, supervisor, stateDir: scene.stateDir };
  },
};
