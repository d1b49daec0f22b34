import { execa } from "execa";
import { installFromConda, prefixOf } from "../programs/conda.ts";

export async function compile(...args) {
  const cache = prefixOf("zig-cache");
  const env = { ZIG_GLOBAL_CACHE_DIR: cache, ZIG_LOCAL_CACHE_DIR: cache };
  await execa(await installFromConda("zig"), ["cc", ...args], { env });
}
