import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { pathIn, type Place } from "../../platform/linux/cgroups/index.ts";
import { SessionCgroup } from "./session-cgroup.ts";

const SETTINGS = {
  limits: { maxMemoryBytes: 2 ** 30, maxProcesses: 100 },
  periods: { eofGraceMs: 0, graceMs: 0 },
};

/** Takes a launch's steps with a shell in place of the wrapper, and undoes them. Rejects if one fails. */
export async function tryCgroup(place: Place): Promise<void> {
  const shell = spawn("/bin/sh", ["-c", "read _"], { stdio: ["pipe", "ignore", "ignore"] });
  await once(shell, "spawn");
  const exited = once(shell, "exit");
  const cgroup = new SessionCgroup(place, pathIn(place, randomUUID()), SETTINGS, () => undefined);
  try {
    await cgroup.admit(Number(shell.pid), () => (shell.exitCode ?? shell.signalCode) === null);
  } finally {
    shell.stdin.end();
    await exited;
    await cgroup.remove();
  }
}
