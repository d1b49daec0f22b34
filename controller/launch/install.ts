import { createHash, randomUUID } from "node:crypto";
import { constants, existsSync, readFileSync, statSync } from "node:fs";
import { chmod, copyFile, rename, rm } from "node:fs/promises";
import { createRequire } from "node:module";
import { basename, dirname, join } from "node:path";
import { execa } from "execa";
import {
  BINARY_FILE,
  fitsThisMachine,
  MANIFEST_FILE,
  type BinaryManifest,
} from "../../platform/binary.ts";
import { ADDON_FILE, findAddon } from "../../platform/koffi.ts";
import type { Command } from "../../platform/types.ts";
import { WRAPPER_NAME } from "../../wrapper/protocol.ts";
import type { State } from "../context.ts";
import { makePrivateFolder, unwritable } from "../state/files.ts";

const DIST = join(
  dirname(createRequire(import.meta.url).resolve("acpx-lifecycle/package.json")),
  "dist",
);
const TRIAL_TIMEOUT_MS = 30_000;

/** The binary that this package carries. It runs only on the platform that built the package. */
export const wrapperBinaryPath: string = join(DIST, "bin", BINARY_FILE);
/** The same wrapper as a script, for any platform's Node. */
export const wrapperScriptPath: string = join(DIST, "wrapper", `${WRAPPER_NAME}.cjs`);

export type InstalledWrapper = {
  path: string;
  /** What comes before the wrapper's arguments. */
  command: Command;
  /** Set when the wrapper runs on the host's Node. */
  whyNoBinary?: string;
  /** Puts back any file that has gone missing. */
  restore(): Promise<void>;
};

/** Copies the wrapper under the state directory, where no upgrade can pull it from a live tree. */
export async function installWrapper({ wrapperRoot, settings }: State): Promise<InstalledWrapper> {
  const custom = settings.wrapperPath;
  if (custom !== undefined) {
    if (!existsSync(custom))
      throw new Error(`wrapperPath "${custom}" does not exist. Correct it, or leave it out.`);
    return install(wrapperRoot, custom, hashOf(custom), join(dirname(custom), ADDON_FILE));
  }

  const manifest = readManifest();
  let whyNoBinary = "the package carries no binary for this platform";
  if (manifest && fitsThisMachine(manifest)) {
    const addon = join(DIST, "bin", ADDON_FILE);
    const binary = await install(wrapperRoot, wrapperBinaryPath, manifest.buildHash, addon);
    const trial = await execa(binary.path, ["--version"], {
      reject: false,
      timeout: TRIAL_TIMEOUT_MS,
    });
    if (!trial.failed) return binary;
    whyNoBinary = `the binary does not run here (${trial.code ?? trial.signal ?? trial.stderr})`;
  }
  const script = await install(
    wrapperRoot,
    wrapperScriptPath,
    hashOf(wrapperScriptPath),
    findAddon(),
  );
  return { ...script, command: [process.execPath, script.path], whyNoBinary };
}

async function install(
  wrapperRoot: string,
  source: string,
  buildHash: string,
  addon: string | undefined,
): Promise<InstalledWrapper> {
  const folder = join(wrapperRoot, buildHash.slice(0, 16));
  const files = [...(addon !== undefined && existsSync(addon) ? [addon] : []), source].map(
    (from) => ({
      from,
      to: join(folder, basename(from)),
      size: statSync(from).size,
    }),
  );

  async function restore(): Promise<void> {
    for (const { from, to, size } of files) {
      if (statSync(to, { throwIfNoEntry: false })?.size === size) continue;
      await copyInto(from, to).catch((error: unknown) => {
        throw unwritable(wrapperRoot, error);
      });
    }
  }
  await restore();
  const path = join(folder, basename(source));
  return { path, command: [path], restore };
}

async function copyInto(from: string, to: string): Promise<void> {
  await makePrivateFolder(dirname(to));
  // Beside the builds, where expiry finds it if this process dies now.
  const draft = `${dirname(to)}.${randomUUID()}`;
  try {
    await copyFile(from, draft, constants.COPYFILE_FICLONE);
    await chmod(draft, 0o700);
    await rename(draft, to);
  } finally {
    await rm(draft, { force: true });
  }
}

function readManifest(): BinaryManifest | undefined {
  const path = join(DIST, "bin", MANIFEST_FILE);
  if (!existsSync(path) || !existsSync(wrapperBinaryPath)) return undefined;
  return JSON.parse(readFileSync(path, "utf8")) as BinaryManifest;
}

function hashOf(file: string): string {
  return createHash("sha256").update(readFileSync(file)).digest("hex");
}
