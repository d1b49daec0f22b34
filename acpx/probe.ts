import type { Readable } from "node:stream";
import type { AcpProcessLaunch } from "acpx/runtime";
import { intentOf, settlesWithin, unlessAborted, type LeaseHost } from "../leases/internal.ts";
import { waitForExit } from "./agent-process.ts";
import type { Client } from "./seam.ts";

const MOST_OUTPUT_CHARS = 1024 * 1024;

type Probe = {
  launch: AcpProcessLaunch;
  key: string;
  env: NodeJS.ProcessEnv;
  timeoutMs: number;
  signal: AbortSignal;
};

/** ACPX runs `gemini --version` and `copilot --help`. Undefined if there is no answer. */
export async function runProbe(client: Client, host: LeaseHost, probe: Probe): Promise<unknown> {
  const { launch, key, env, timeoutMs, signal } = probe;
  const hooks = client.options.processLifecycle;
  await hooks?.onBeforeSpawn?.(launch);
  const command = [launch.command, ...launch.args] as const;
  const tree = await host.open({ key, command, cwd: launch.cwd, env, role: "probe" });
  const wrapper = await tree.start().catch((error: unknown) => {
    client.notifyProcessSpawnFailure(launch, error);
  });
  if (!wrapper) return undefined;

  const started = client.startedProcess(launch, wrapper.pid);
  const output = Promise.all([wrapper.stdout, wrapper.stderr].map(collect));
  try {
    await hooks?.onSpawned?.(started);
    const inTime = await unlessAborted(settlesWithin(wrapper.commandExited, timeoutMs), signal);
    return inTime ? (await output).join("\n") : undefined;
  } finally {
    await tree.stop(intentOf("closed", "it gave no answer in time"));
    const exit = await waitForExit(tree, wrapper, []);
    client.notifyProcessExit(started, exit.exitCode, exit.signal, new Date().toISOString());
  }
}

function collect(stream: Readable): Promise<string> {
  const append = (text: string, chunk: string): string =>
    text.length < MOST_OUTPUT_CHARS ? text + chunk : text;
  return stream.setEncoding("utf8").reduce(append, "");
}
