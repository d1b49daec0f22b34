import { createHash } from "node:crypto";
import { copyFile, mkdir, readFile, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
// pkg's command line would pick its "enhanced" mode, in which spawning `node` runs the binary again.
import pkg from "@yao-pkg/pkg/lib-es5/sea.js";
import { BINARY_FILE, MANIFEST_FILE, type BinaryManifest } from "../platform/binary.ts";
import { ADDON_FILE, findAddon } from "../platform/koffi.ts";

const FOLDER = "dist/bin";
const PKG_PLATFORMS: Record<string, string> = { darwin: "macos", win32: "win" };

/** Builds this platform's binary on the running Node, and puts koffi's addon beside it. */
export async function buildBinary(bundle: string): Promise<void> {
  const output = resolve(FOLDER, BINARY_FILE);
  const { platform, arch } = process;
  await mkdir(FOLDER, { recursive: true });
  await pkg.default(bundle, {
    targets: [{ nodeRange: "node24", platform: PKG_PLATFORMS[platform] ?? platform, arch, output }],
    useLocalNode: true,
    signature: true,
    seaConfig: {
      useCodeCache: true,
      // NODE_OPTIONS is meant for the adapter.
      execArgvExtension: "none",
      execArgv: ["--v8-pool-size=1"],
    },
  } as unknown as Parameters<typeof pkg.default>[1]);

  const hash = createHash("sha256").update(await readFile(output));
  const addon = findAddon();
  if (addon) {
    await copyFile(addon, join(FOLDER, ADDON_FILE));
    hash.update(await readFile(addon));
  }
  const manifest: BinaryManifest = { version: 1, platform, arch, buildHash: hash.digest("hex") };
  await writeFile(join(FOLDER, MANIFEST_FILE), JSON.stringify(manifest));
}
