import type { Readable } from "node:stream";
import type { AcpProcessLaunch } from "acpx/runtime";
import {
  intentOf,
  settlesWithin,
  unlessAborted,
  whenClosed,
  type LeaseHost,
} from "../leases/internal.ts";
import { exitFieldsOf } from "./agent-process.ts";
import type { Client } from "./seam.ts";

const MOST_OUTPUT_CHARS = 1024 * 1024;

type Probe = { request: AcpProcessLaunch; key: string; env: NodeJS.ProcessEnv; timeoutMs: number };

/** ACPX runs `gemini --version` and `copilot --help`. Undefined if there is no answer. */
export async function runProbe(
  client: Client,
  signal: AbortSignal,
  host: LeaseHost,
  { request, key, env, timeoutMs }: Probe,
): Promise<string | undefined> {
  const hooks = client.options.processLifecycle;
  await hooks?.onBeforeSpawn?.(request);
  const command = [request.command, ...request.args] as const;
  const tree = await host.open({ key, command, cwd: request.cwd, env, role: "probe" });
  const wrapper = await tree.start().catch((error: unknown) => {
    client.notifyProcessSpawnFailure(request, error);
  });
  if (!wrapper) return undefined;

  const started = client.startedProcess(request, wrapper.pid);
  const output = Promise.all([wrapper.stdout, wrapper.stderr].map(collect));
  try {
    await hooks?.onSpawned?.(started);
    const inTime = await unlessAborted(settlesWithin(wrapper.commandExited, timeoutMs), signal);
    return inTime ? (await output).join("\n") : undefined;
  } finally {
    await tree.stop(intentOf("closed", "it gave no answer in time"));
    const exit = exitFieldsOf(wrapper);
    client.notifyProcessExit(started, exit.exitCode, exit.signal, new Date().toISOString());
  }
}

async function collect(stream: Readable): Promise<string> {
  let text = "";
  stream.setEncoding("utf8").on("data", (chunk: string) => {
    if (text.length < MOST_OUTPUT_CHARS) text += chunk;
  });
  await whenClosed(stream);
  return text;
}
