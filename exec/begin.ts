/** What `exec` does before the rest of it has loaded, which takes as long as its wrapper's start. */
import { readFileSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { isAbsolute, join } from "node:path";
import type { Stdio } from "../leases/internal.ts";
import { Standby, type Guess } from "../leases/standby.ts";
import { loadPlatform } from "../platform/index.ts";
import type { Platform } from "../platform/types.ts";

export const UPKEEP_FILE = "exec.json";

export type Beginning = {
  platform: Platform;
  /** All that this process was given, for the command. */
  stdio: Stdio;
  env: NodeJS.ProcessEnv;
  standby?: Standby;
};

/** Apart from any Gateway's, whose history a busy terminal would push out. */
export function execStateDir(): string {
  const { XDG_STATE_HOME = "" } = process.env;
  const folder = isAbsolute(XDG_STATE_HOME) ? XDG_STATE_HOME : join(homedir(), ".local", "state");
  return join(folder, "acpx-lifecycle");
}

/** Both parameters are only guesses, from arguments that have not been checked. */
export async function begin(stateDir: string, [program, ...args]: string[]): Promise<Beginning> {
  const platform = await loadPlatform();
  const { descriptors = new Map<number, number>(), env: ipc } = platform.takeInherited?.() ?? {};
  const env = { ...process.env, ...ipc };
  const stdio: Stdio = Array.from(
    { length: Math.max(2, ...descriptors.keys()) + 1 },
    (_, fd) => descriptors.get(fd) ?? (fd < 3 ? "inherit" : "ignore"),
  );
  try {
    const guess = readGuess(stateDir, platform);
    if (!guess || !program) return { platform, stdio, env };
    const standby = new Standby(guess, { command: [program, ...args], env, stdio });
    return { platform, stdio, env, standby };
  } catch {
    // The wrapper is started in the usual way, which says what is wrong, if anything is.
    return { platform, stdio, env };
  }
}

/** The file names a program to run, so it has to be this user's own. */
function readGuess(stateDir: string, platform: Platform): Guess | undefined {
  const path = join(stateDir, UPKEEP_FILE);
  if (!platform.newUuid || statSync(path).uid !== process.geteuid?.()) return undefined;
  const { last } = JSON.parse(readFileSync(path, "utf8")) as { last?: Omit<Guess, "leaseId"> };
  return last && { ...last, leaseId: platform.newUuid() };
}
