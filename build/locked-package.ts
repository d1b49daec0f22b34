import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, readFile, rm } from "node:fs/promises";
import { join, resolve } from "node:path";
import { execa } from "execa";
import lockfile from "../package-lock.json" with { type: "json" };

const CACHE = ".cache/packages";

type Lock = { version: string; integrity: string };

/** Unpacks a package that npm installs only on another platform, and returns its folder. */
export async function unpackLocked(name: string, cache = CACHE): Promise<string> {
  const { version, integrity } = lockOf(name);
  const stem = `${name.replace("@", "").replace("/", "-")}-${version}`;
  const [cwd, archive] = [resolve(cache, stem), `${stem}.tgz`];
  await mkdir(cwd, { recursive: true });
  if (!existsSync(join(cwd, archive))) {
    await execa`npm pack ${name}@${version} --ignore-scripts --pack-destination ${cwd}`;
  }

  const digest = createHash("sha512").update(await readFile(join(cwd, archive)));
  if (`sha512-${digest.digest("base64")}` !== integrity) {
    throw new Error(
      `${name}@${version} does not match the lockfile's integrity. Remove ${cwd} and try again.`,
    );
  }
  // Only the archive is checked, so nothing that was unpacked earlier is used.
  await rm(join(cwd, "package"), { recursive: true, force: true });
  await execa({ cwd })`tar -xzf ${archive}`;
  return join(cwd, "package");
}

export function lockOf(name: string): Lock {
  const packages = lockfile.packages as Record<string, Partial<Lock>>;
  const { version, integrity } = packages[`node_modules/${name}`] ?? {};
  if (version && integrity) return { version, integrity };
  throw new Error(`The lockfile does not pin ${name}. Restore package-lock.json.`);
}
