/** A process for the self-check to read: a kernel may show a caller more of itself than of others. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeSync } from "node:fs";
import { isSea } from "node:sea";

export const SPECIMEN_VARIABLE = "ACPX_WRAPPER_SPECIMEN";
/** Enough that a wrong unit cannot pass for rounding. */
const LEAST_CPU_MS = 100;

/** What it says of itself. */
type Figures = { cpuMs: number; residentBytes: number };
export type Specimen = Figures & { pid: number; argv: string[] };

/** Runs this program again, since Apple's own hide their environment. It ends with this process. */
export async function startSpecimen(): Promise<Specimen> {
  const args = process.argv.slice(isSea() ? 2 : 1);
  const child = spawn(process.execPath, args, {
    env: { ...process.env, [SPECIMEN_VARIABLE]: "1" },
    stdio: ["pipe", "pipe", "ignore"],
  });
  await once(child, "spawn");
  const figures = JSON.parse(String(await once(child.stdout, "data"))) as Figures;
  return { ...figures, pid: Number(child.pid), argv: [process.execPath, ...args] };
}

export async function runSpecimen(): Promise<never> {
  const end = once(process.stdin.resume(), "end");
  let cpuMs = 0;
  while (cpuMs < LEAST_CPU_MS) {
    const { user, system } = process.cpuUsage();
    cpuMs = (user + system) / 1000;
  }
  const figures: Figures = { cpuMs, residentBytes: process.memoryUsage.rss() };
  writeSync(1, JSON.stringify(figures));
  await end;
  process.exit(0);
}
