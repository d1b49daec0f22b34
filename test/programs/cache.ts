import { existsSync } from "node:fs";
import { chmod, mkdir, mkdtemp, rename, rm } from "node:fs/promises";
import { dirname } from "node:path";

/** Fills a folder aside and renames it, so that an interrupted run never passes for a finished one. */
export async function makeOnce(folder, fill) {
  if (existsSync(folder)) return;
  await mkdir(dirname(folder), { recursive: true });
  const staging = await mkdtemp(`${folder}-partial-`);
  try {
    await chmod(staging, 0o755);
    await fill(staging);
    await rename(staging, folder);
  } catch (error) {
    const anotherSuiteMadeIt = existsSync(folder);
    if (!anotherSuiteMadeIt) throw error;
  } finally {
    await rm(staging, { recursive: true, force: true });
  }
}
