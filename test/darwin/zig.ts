import { existsSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { inPackage } from "../support/paths.ts";

const CACHE = inPackage(".cache");
const PREFIX = join(CACHE, "zig");
const ZIG = join(PREFIX, "bin/zig");

/** zig has a C compiler and Apple's headers. Resolves to its folder. */
export async function installZig() {
  if (!existsSync(ZIG)) {
    const place = ["--root-prefix", join(CACHE, "mamba"), "--prefix", PREFIX];
    const source = ["--override-channels", "--channel", "conda-forge", "zig=0.15"];
    await execa("micromamba", ["create", "--yes", "--quiet", ...place, ...source]);
  }
  return PREFIX;
}

export async function compile(...args) {
  await installZig();
  const cache = join(CACHE, "zig-cache");
  const env = { ZIG_GLOBAL_CACHE_DIR: cache, ZIG_LOCAL_CACHE_DIR: cache };
  await execa(ZIG, ["cc", ...args], { env });
}
