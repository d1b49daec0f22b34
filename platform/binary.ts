/** How a built wrapper is laid out, and where this machine's is. */
import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";

export const BINARY_FILE = binaryFileOn(process.platform);
export const MANIFEST_FILE = "manifest.json";

export type Machine = { platform: string; arch: string };
export type BinaryManifest = Machine & { version: 1; buildHash: string };

function fitsThisMachine({ platform, arch }: Machine): boolean {
  return platform === process.platform && arch === process.arch;
}

export function binaryFileOn(platform: string): string {
  return platform === "win32" ? "acpx-wrapper.exe" : "acpx-wrapper";
}

export function binaryPackageFor({ platform, arch }: Machine): string {
  return `@acpx-lifecycle/${platform}-${arch}`;
}

/** A tarball carries its packer's binary. An install from a registry has this platform's package. */
export function findBinary(packageRoot: string): { path: string; buildHash: string } | undefined {
  for (const folder of [join(packageRoot, "dist", "bin"), ...binaryPackageOf(packageRoot)]) {
    // With no install script, the binary stays where `build/stow.mjs` has packed it.
    const path = [join(folder, "node_modules", BINARY_FILE), join(folder, BINARY_FILE)].find(
      existsSync,
    );
    const manifestPath = join(folder, MANIFEST_FILE);
    if (path === undefined || !existsSync(manifestPath)) continue;
    const manifest = JSON.parse(readFileSync(manifestPath, "utf8")) as BinaryManifest;
    if (fitsThisMachine(manifest)) return { path, buildHash: manifest.buildHash };
  }
  return undefined;
}

/** Its folder, if it is installed. One that came with another release of ours does not count. */
function binaryPackageOf(packageRoot: string): string[] {
  const ours = join(packageRoot, "package.json");
  const require = createRequire(ours);
  const versionIn = (file: string): string => (require(file) as { version: string }).version;
  try {
    const theirs = require.resolve(`${binaryPackageFor(process)}/package.json`);
    return versionIn(theirs) === versionIn(ours) ? [dirname(theirs)] : [];
  } catch {
    return [];
  }
}
