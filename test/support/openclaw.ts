import { existsSync } from "node:fs";
import { mkdir, mkdtemp, rename, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { execa } from "execa";

const VERSION = "2026.9.6";
const PREFIX = fileURLToPath(new URL(`../../.cache/openclaw/${VERSION}`, import.meta.url));
const PACKAGE = join(PREFIX, "node_modules", "openclaw");

/** Returns the folder of the pinned OpenClaw package, which the first call downloads (650 MB). */
export async function installOpenClaw(): Promise<string> {
  if (existsSync(PACKAGE)) return PACKAGE;

  // Installed aside and renamed, so that an interrupted download never passes for a finished one.
  await mkdir(dirname(PREFIX), { recursive: true });
  const staging = await mkdtemp(`${PREFIX}-partial-`);
  try {
    // Install scripts would run outside the tests' isolation. OpenClaw's launcher runs its own
    // on first start.
    const flags = ["--ignore-scripts", "--no-audit", "--no-fund", "--prefix", staging];
    await execa("npm", ["install", ...flags, `openclaw@${VERSION}`], { cwd: staging });
    await rename(staging, PREFIX);
  } catch (error) {
    const anotherSuiteInstalledIt = existsSync(PACKAGE);
    if (!anotherSuiteInstalledIt) throw error;
  } finally {
    await rm(staging, { recursive: true, force: true });
  }
  return PACKAGE;
}
