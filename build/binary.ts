import { createHash } from "node:crypto";
import { copyFile, mkdir, readFile, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { binaryFileOn, MANIFEST_FILE, type BinaryManifest } from "../platform/binary.ts";
import { ADDON_FILE, findAddon } from "../platform/koffi.ts";
import { buildSea, v8FlagsOn } from "./pkg.ts";
import { signForMacOS } from "./sign.ts";

const PKG_PLATFORMS: Record<string, string> = { darwin: "macos", win32: "win" };

export type BinaryPlan = {
  platform: string;
  arch: string;
  folder: string;
  addon: string | undefined;
  /** The running Node, a file of the same version, or the official build of that version. */
  node: "running" | { path: string } | "official";
  mustBeSigned?: boolean;
};

export function planForThisMachine(): BinaryPlan {
  const { platform, arch } = process;
  return { platform, arch, folder: "dist/bin", addon: findAddon(), node: "running" };
}

/** Fills the plan's folder with the binary, koffi's addon and a manifest. */
export async function buildBinary(bundle: string, plan: BinaryPlan): Promise<void> {
  const { platform, arch, folder, addon } = plan;
  const output = resolve(folder, binaryFileOn(platform));
  await mkdir(folder, { recursive: true });
  await inject(bundle, output, plan);
  if (platform === "darwin") await signForMacOS(output, plan.mustBeSigned ?? false);

  const hash = createHash("sha256").update(await readFile(output));
  if (addon) {
    await copyFile(addon, join(folder, ADDON_FILE));
    hash.update(await readFile(addon));
  }
  const manifest: BinaryManifest = { version: 1, platform, arch, buildHash: hash.digest("hex") };
  await writeFile(join(folder, MANIFEST_FILE), JSON.stringify(manifest));
}

async function inject(bundle: string, output: string, plan: BinaryPlan): Promise<void> {
  const { platform, arch, node } = plan;
  const nodeRange = `node${process.versions.node}`;
  await buildSea(bundle, {
    targets: [{ nodeRange, platform: PKG_PLATFORMS[platform] ?? platform, arch, output }],
    useLocalNode: node !== "official",
    // On the host's own platform pkg runs this file, from another working directory.
    nodePath: typeof node === "object" ? resolve(node.path) : undefined,
    // pkg would hide a failure to sign.
    signature: false,
    seaConfig: {
      // The cache fits only the Node that made it.
      useCodeCache: node === "running",
      // NODE_OPTIONS is meant for the adapter.
      execArgvExtension: "none",
      execArgv: ["--v8-pool-size=1", ...v8FlagsOn(platform)],
    },
  } as unknown as Parameters<typeof buildSea>[1]);
}
