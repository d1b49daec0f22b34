/** The wrapper of an earlier release, which the figures must not fall behind. It needs the git history. */
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { makeOnce } from "../programs/cache.ts";
import { inPackage } from "../support/paths.ts";

export const BASELINE = "03616f3";

export async function buildBaseline() {
  const folder = inPackage(`.cache/baseline/${BASELINE}`);
  await makeOnce(folder, async (cwd) => {
    await execa({
      cwd: inPackage(""),
    })`git archive --output=${join(cwd, "source.tar")} ${BASELINE}`;
    await execa({ cwd })`tar -xf source.tar`;
    symlinkSync(inPackage("node_modules"), join(cwd, "node_modules"));
    await execa({ cwd })`${process.execPath} build/build.ts`;
  });
  return join(folder, "dist/bin/acpx-wrapper");
}
