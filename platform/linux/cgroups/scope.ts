/** A scope of the user's systemd, which is a cgroup that this host may divide. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { Socket } from "node:net";
import { basename, dirname } from "node:path";
import { text } from "node:stream/consumers";
import { move } from "./files.ts";
import type { Scopes } from "./place.ts";
import { environment, run, TIME_LIMIT_MS, unitNameOf } from "./systemd.ts";

const MANAGER = ["org.freedesktop.systemd1", "/org/freedesktop/systemd1"];

/**
 * systemd removes an empty scope, and its counts with it, so a shell stays inside until the returned
 * function is called or this process ends. `stopMs` is the time that a wrapper needs to end a tree.
 */
export async function openScope(scope: string, place: Scopes, stopMs: number): Promise<() => void> {
  const slice = place.slice.endsWith(".slice") ? unitNameOf(place.slice) : "-.slice";
  const words = [
    ...["--user", "--scope", "--quiet", "--collect", "--description=acpx-lifecycle session"],
    ...[`--unit=${basename(scope)}`, `--slice=${slice}`],
    ...propertiesFor(place, stopMs).map((property) => `--property=${property}`),
    ...["/bin/sh", "-c", "echo; read _"],
  ];
  const holder = spawn("systemd-run", words, { env: environment(), cwd: "/", detached: true });
  const pipes = [holder.stdin, holder.stdout, holder.stderr];
  const close = (): void => pipes.forEach((pipe) => pipe.destroy());
  try {
    await Promise.race([
      once(holder.stdout, "data", { signal: AbortSignal.timeout(TIME_LIMIT_MS) }),
      Promise.all([text(holder.stderr), once(holder, "exit")]).then(([complaint]) => {
        throw new Error(`systemd-run failed: ${complaint.trim()}`);
      }),
    ]);
  } catch (error) {
    close();
    throw error;
  } finally {
    holder.unref();
    for (const pipe of pipes) if (pipe instanceof Socket) pipe.unref();
  }
  return close;
}

export async function joinScope(pid: number, leaf: string): Promise<void> {
  if (move(pid, leaf)) return;
  // Only root may move a process out of a login's cgroup, and systemd does it when asked.
  const method = ["org.freedesktop.systemd1.Manager", "AttachProcessesToUnit", "ssau"];
  const values = [basename(dirname(leaf)), `/${basename(leaf)}`, "1", String(pid)];
  await run("busctl", ["--user", "call", ...MANAGER, ...method, ...values]);
}

function propertiesFor({ service, maxTasks }: Scopes, stopMs: number): string[] {
  const tasks = `TasksMax=${Number.isFinite(maxTasks) ? maxTasks : "infinity"}`;
  // Delegation implies OOMPolicy=continue, which systemd before 253 would refuse for a scope.
  const always = ["Delegate=yes", tasks];
  if (service === undefined) return always;
  // It stops after the host does, with a harmless signal, so the wrappers give their grace periods.
  const ending = ["KillSignal=SIGCONT", `TimeoutStopSec=${stopMs}ms`];
  return [...always, `BindsTo=${service}`, `Before=${service}`, ...ending];
}
