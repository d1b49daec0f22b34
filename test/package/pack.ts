import { createHash } from "node:crypto";
import { existsSync, globSync, readdirSync, readFileSync } from "node:fs";
import { rename, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { makeOnce } from "../programs/cache.ts";
import { inPackage } from "../support/paths.ts";

/** The build's stamp stands for `dist/`, the manifest and the dependencies that it carries. */
const CONTENTS = ["dist/.built-from", "openclaw.plugin.json", "*.md", "docs/*"];

/** Runs `npm pack` in a checkout, and returns the tarball's path. */
export async function pack(checkout, destination, options = {}) {
  await execa("npm", ["pack", "--loglevel=error", "--pack-destination", destination], {
    cwd: checkout,
    ...options,
  });
  return join(
    destination,
    readdirSync(destination).find((name) => name.endsWith(".tgz")),
  );
}

/** Where `packOnce` puts this checkout as it is now. */
export function packedPath() {
  const hash = createHash("sha256");
  for (const file of globSync(CONTENTS, { cwd: inPackage("") }).sort()) {
    hash.update(readFileSync(inPackage(file)));
  }
  return inPackage(`.cache/packed/${hash.digest("hex").slice(0, 12)}/acpx-lifecycle.tgz`);
}

export async function packOnce() {
  const tarball = packedPath();
  if (existsSync(tarball)) return;
  await rm(inPackage(".cache/packed"), { recursive: true, force: true });
  await makeOnce(dirname(tarball), async (folder) =>
    rename(await pack(inPackage(""), folder), join(folder, "acpx-lifecycle.tgz")),
  );
}
