/** Talks to systemd through its own commands. */
import { execFile } from "node:child_process";
import { basename } from "node:path";
import { homeOf, lineOf, MOUNT } from "./files.ts";

export const TIME_LIMIT_MS = 10_000;
/** A shutdown waits for this answer, and systemd may be on its way out too. */
const STOPPING_LIMIT_MS = 2000;

export type Unit = { name: string; cgroup: string; isUsers: boolean };

/** Where systemd keeps what is this user's. */
export function placesOfUser(): { slice: string; manager: string; runtime: string } {
  const uid = process.geteuid?.() ?? 0;
  const slice = `${MOUNT}/user.slice/user-${uid}.slice`;
  return { slice, manager: `${slice}/user@${uid}.service`, runtime: `/run/user/${uid}` };
}

export function unitOf(home: string): Unit | undefined {
  const cgroup = lineOf(home).find((each) => /\.(service|scope)$/.test(each));
  if (cgroup === undefined) return undefined;
  return { name: unitNameOf(cgroup), cgroup, isUsers: /\/user@\d+\.service\//.test(cgroup) };
}

/** systemd puts "_" before a name that the kernel might want for a file. */
export function unitNameOf(cgroup: string): string {
  return basename(cgroup).replace(/^_/, "");
}

/** Empty if systemd does not answer. */
export async function show(
  { name, isUsers }: Unit,
  properties: string[],
  timeoutMs?: number,
): Promise<Record<string, string | undefined>> {
  const words = [isUsers ? "--user" : "--system", "show", "-p", properties.join(), "--", name];
  const answer = await run("systemctl", words, timeoutMs).catch(() => "");
  const lines = answer.matchAll(/^(\w+)=(.*)/gm);
  return Object.fromEntries([...lines].map(([, property = "", value]) => [property, value]));
}

/** This process's unit, if systemd is stopping it. It does so unasked too, as after a crash. */
export async function findStoppingUnit(): Promise<{ name: string; wasAsked: boolean } | undefined> {
  const unit = unitOf(homeOf(process.pid) ?? "");
  if (!unit) return undefined;
  const { ActiveState, Job } = await show(unit, ["ActiveState", "Job"], STOPPING_LIMIT_MS);
  return ActiveState === "deactivating" ? { name: unit.name, wasAsked: !!Job } : undefined;
}

export function run(program: string, words: string[], timeout = TIME_LIMIT_MS): Promise<string> {
  return new Promise((resolve, reject) => {
    execFile(program, words, { env: environment(), cwd: "/", timeout }, (error, out, complaint) => {
      if (error) reject(new Error(`${program} failed: ${complaint.trim() || error.message}`));
      else resolve(out);
    });
  });
}

/** Nothing of the host's but its PATH, since that can hold secrets or name another bus. */
export function environment(): NodeJS.ProcessEnv {
  const PATH = ["/usr/bin", "/bin", process.env.PATH].filter(Boolean).join(":");
  return { PATH, XDG_RUNTIME_DIR: placesOfUser().runtime };
}
