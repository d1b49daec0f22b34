import { execFile } from "node:child_process";
import { createHash, randomUUID } from "node:crypto";
import { accessSync, constants, existsSync, lstatSync, readFileSync, statSync } from "node:fs";
import { chmod, copyFile, rename, symlink } from "node:fs/promises";
import { createRequire } from "node:module";
import { basename, dirname, join } from "node:path";
import { BINARY_FILE, findBinary } from "../../platform/binary.ts";
import { retryWhileBusy } from "../../platform/busy-file.ts";
import { errorMessage } from "../../platform/errors.ts";
import { ADDON_FILE, findAddon } from "../../platform/koffi.ts";
import type { Command } from "../../platform/types.ts";
import { CHANNEL_VARIABLE } from "../../wrapper/channel.ts";
import { WRAPPER_NAME } from "../../wrapper/protocol.ts";
import { makePrivateFolder, removeFile, unwritable } from "../store/files.ts";
import { OUTDATED } from "./failure.ts";
import { linkCopy, offerCopy } from "./shared-copy.ts";

const PACKAGE = dirname(createRequire(import.meta.url).resolve("acpx-lifecycle/package.json"));
const BINARY = findBinary(PACKAGE);
const REAPER = join(PACKAGE, "dist", "leases", "reaper.cjs");
const NOEXEC = "the state directory is on a mount that runs no programs (noexec)";
const TRIAL_TIMEOUT_MS = 30_000;
/** Every version of the wrapper has these in it, unlike a script of the user's in front of one. */
const OWN_TEXTS = ["_acpx/wrapper_ready", "--no-handshake"];

/** The binary for this platform. There may be none at this path. */
export const wrapperBinaryPath: string = BINARY?.path ?? join(PACKAGE, "dist", "bin", BINARY_FILE);
/** The same wrapper as a script, for any platform's Node. */
export const wrapperScriptPath: string = join(PACKAGE, "dist", "wrapper", `${WRAPPER_NAME}.cjs`);

export type Installed = {
  path: string;
  /** Puts back any file that has gone missing. */
  restore(): Promise<void>;
};

export type InstalledWrapper = Installed & {
  /** What comes before the wrapper's arguments. */
  command: Command;
  /** Set when the wrapper runs on the host's Node. */
  whyNoBinary?: string;
};

/** Puts the wrapper under the state directory, where no upgrade can pull it from a live tree. */
export async function installWrapper(root: string, custom?: string): Promise<InstalledWrapper> {
  const installAs = async (
    source: string,
    hash: string,
    addon?: string,
  ): Promise<InstalledWrapper> => {
    const installed = await install(root, join(root, hash.slice(0, 16)), source, addon);
    return { ...installed, command: [installed.path] };
  };
  const addonBeside = (path: string): string => join(dirname(path), ADDON_FILE);

  if (custom !== undefined) {
    if (!existsSync(custom)) {
      throw new Error(`wrapperPath "${custom}" does not exist. Correct it, or leave it out.`);
    }
    const bytes = readFileSync(custom);
    const isOutdated =
      OWN_TEXTS.every((text) => bytes.includes(text)) && !bytes.includes(CHANNEL_VARIABLE);
    if (isOutdated) throw new Error(`wrapperPath "${custom}" ${OUTDATED}`);
    const installed = await installAs(custom, hashOf(bytes), addonBeside(custom));
    if (!isOnNoexec(installed.path)) return installed;
    throw new Error(
      `wrapperPath cannot be used, since ${NOEXEC}. Leave it out, or choose another stateDir.`,
    );
  }

  let whyNoBinary = "the package carries no binary for this platform";
  if (BINARY) {
    const binary = await installAs(BINARY.path, BINARY.buildHash, addonBeside(BINARY.path));
    const failure = await tryOut(binary.path).catch(errorMessage);
    if (failure === undefined) return binary;
    whyNoBinary = !isOnNoexec(binary.path) ? `the binary does not run here (${failure})` : NOEXEC;
  }
  const hash = hashOf(readFileSync(wrapperScriptPath));
  const script = await installAs(wrapperScriptPath, hash, findAddon());
  return { ...script, command: [process.execPath, script.path], whyNoBinary };
}

/** Inside the wrapper's folder, so that it stays for as long as any lease names that wrapper. */
export function installReaper(root: string, wrapper: Installed): Promise<Installed> {
  const name = `reaper-${hashOf(readFileSync(REAPER)).slice(0, 16)}`;
  return install(root, join(dirname(wrapper.path), name), REAPER, findAddon());
}

/** Resolves to why the binary does not run, if it does not. */
function tryOut(binary: string): Promise<string | undefined> {
  const options = { timeout: TRIAL_TIMEOUT_MS, windowsHide: true };
  return new Promise((resolve) => {
    execFile(binary, ["--version"], options, (error, _, stderr) => {
      resolve(error ? stderr.trim() || String(error.signal ?? error.code) : undefined);
    });
  });
}

async function install(
  root: string,
  folder: string,
  source: string,
  addon: string | undefined,
): Promise<Installed> {
  const files = [...(addon !== undefined && existsSync(addon) ? [addon] : []), source].map(
    (from) => ({ from, to: join(folder, basename(from)), size: statSync(from).size }),
  );

  async function restore(): Promise<void> {
    for (const { from, to, size } of files) {
      if (isWhole(to, size)) continue;
      await copyInto(root, from, to).catch((error: unknown) => {
        throw unwritable(root, error);
      });
    }
  }
  await restore();
  return { path: join(folder, basename(source)), restore };
}

async function copyInto(root: string, from: string, to: string): Promise<void> {
  await makePrivateFolder(dirname(to));
  const isShared = from === BINARY?.path;
  const { size } = statSync(from);
  // Beside the builds and named like one, so that expiry finds it if this process dies now.
  const draft = join(root, `${"0".repeat(16)}.${randomUUID()}`);
  try {
    if (!isShared || !(await linkCopy(to, draft, size))) {
      await copyFile(from, draft, constants.COPYFILE_FICLONE);
      await chmod(draft, 0o700);
    }
    if (basename(to) === ADDON_FILE && isOnNoexec(draft)) {
      // No copy could be loaded from there. A live tree has loaded its own, and keeps it.
      await removeFile(draft);
      await symlink(from, draft);
    }
    // Another host may have got there first, and Windows cannot replace a program that is running.
    await retryWhileBusy(async () => isWhole(to, size) || rename(draft, to));
    if (isShared) await offerCopy(to);
  } finally {
    await removeFile(draft);
  }
}

/** Its mode lets it run, and still it may not. */
function isOnNoexec(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return false;
  } catch {
    return existsSync(path) && (statSync(path).mode & constants.S_IXUSR) !== 0;
  }
}

/** A shared copy may have been spoilt through another state directory. */
function isWhole(path: string, size: number): boolean {
  if (!existsSync(path)) return false;
  const { nlink, mode } = lstatSync(path);
  return statSync(path).size === size && (nlink === 1 || (mode & constants.S_IXUSR) !== 0);
}

function hashOf(bytes: Buffer): string {
  return createHash("sha256").update(bytes).digest("hex");
}
