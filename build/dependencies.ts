/**
 * What the library needs at run time. The tarball carries it in `dist/node_modules`, and declares
 * none of it, because OpenClaw copies and hashes each declared dependency for every command.
 */
import { cpSync, existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import lockfile from "../package-lock.json" with { type: "json" };

export const DEPENDENCIES = [
  "@agentclientprotocol/sdk",
  "acpx",
  "commander",
  "execa",
  "fastest-levenshtein",
  "which-command",
  "write-file-atomic",
  "zod",
] as const;

/** Only ACPX's own command line uses the first two, and fs-safe's archives the last. */
const UNUSED = ["skillflag", "tsx", "jszip"];

type Needs = Partial<Record<"dependencies" | "optionalDependencies", object>>;

export function carryDependencies(): void {
  const packages = lockfile.packages as Record<string, Needs | undefined>;
  const folders = new Set(DEPENDENCIES.map((name) => `node_modules/${name}`));
  rmSync("dist/node_modules", { recursive: true, force: true });
  for (const folder of folders) {
    // An optional package may be for another platform.
    if (!existsSync(folder)) continue;
    cpSync(folder, join("dist", folder), {
      recursive: true,
      filter: (path) => !path.endsWith(".bin"),
    });
    const { dependencies, optionalDependencies } = packages[folder] ?? {};
    for (const name of Object.keys({ ...dependencies, ...optionalDependencies })) {
      const nested = `${folder}/node_modules/${name}`;
      if (!UNUSED.includes(name)) folders.add(nested in packages ? nested : `node_modules/${name}`);
    }
  }
}
