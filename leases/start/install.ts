import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { BINARY_FILE, findBinary } from "../../platform/binary.ts";
import { errorMessage } from "../../platform/errors.ts";
import { ADDON_FILE, findAddon } from "../../platform/koffi.ts";
import { findNode } from "../../platform/real-node.ts";
import type { Command } from "../../platform/types.ts";
import { REAP_FLAG, WRAPPER_NAME } from "../../wrapper/protocol.ts";
import { Copy, isOnNoexec, type Shelf } from "./copy.ts";
import { PACKAGE } from "./package.ts";

const BINARY = findBinary(PACKAGE);
const REAPER = join(PACKAGE, "dist", "leases", "reaper.cjs");
const NOEXEC = "the state directory is on a mount that runs no programs (noexec)";
const TRIAL_TIMEOUT_MS = 30_000;

/** The binary for this platform. There may be none at this path. */
export const wrapperBinaryPath: string = BINARY?.path ?? join(PACKAGE, "dist", "bin", BINARY_FILE);
/** The same wrapper as a script, for any platform's Node. */
export const wrapperScriptPath: string = join(PACKAGE, "dist", "wrapper", `${WRAPPER_NAME}.cjs`);

export type Installed = {
  path: string;
  /** What runs it, before any arguments of its own. */
  command: Command;
  /** Puts back any file that has gone missing, or been damaged. */
  restore(): Promise<void>;
};

export type InstalledWrapper = Installed & {
  /** It is this package's binary, and so can run a reap too. */
  isOwnBinary?: true;
  /** Set when the wrapper runs on Node. */
  whyNoBinary?: string;
};

/** Puts the wrapper under the state directory, where no upgrade can pull it from a live tree. */
export async function installWrapper(shelf: Shelf, custom?: string): Promise<InstalledWrapper> {
  const installAs = (source: string, hash: string, addon?: string): Promise<Installed> =>
    install(shelf, join(shelf.root, hash.slice(0, 16)), source, addon);
  const addonBeside = (path: string): string => join(dirname(path), ADDON_FILE);

  if (custom !== undefined) {
    if (!existsSync(custom)) {
      throw new Error(`wrapperPath "${custom}" does not exist. Correct it, or leave it out.`);
    }
    const installed = await installAs(custom, hashOf(custom), addonBeside(custom));
    if (!isOnNoexec(installed.path)) return installed;
    throw new Error(
      `wrapperPath cannot be used, since ${NOEXEC}. Leave it out, or choose another stateDir.`,
    );
  }

  let whyNoBinary = "the package carries no binary for this platform";
  if (BINARY) {
    const before = { ...shelf.verified };
    const binary = await installAs(BINARY.path, BINARY.buildHash, addonBeside(BINARY.path));
    const hasRunBefore = before[binary.path] === shelf.verified[binary.path];
    const failure = hasRunBefore ? undefined : await tryOut(binary.path).catch(errorMessage);
    if (failure === undefined) return { ...binary, isOwnBinary: true };
    shelf.verified[binary.path] = undefined;
    whyNoBinary = !isOnNoexec(binary.path) ? `the binary does not run here (${failure})` : NOEXEC;
  }
  const node = requireNode(whyNoBinary);
  const script = await installAs(wrapperScriptPath, hashOf(wrapperScriptPath), findAddon());
  return { ...script, command: [node, script.path], whyNoBinary };
}

/** Inside the wrapper's folder, so that it stays for as long as any lease names that wrapper. */
export async function installReaper(shelf: Shelf, wrapper: InstalledWrapper): Promise<Installed> {
  const runtime: Command = wrapper.isOwnBinary
    ? [wrapper.path, REAP_FLAG]
    : [requireNode(wrapper.whyNoBinary ?? "wrapperPath is set")];
  const folder = join(dirname(wrapper.path), `reaper-${hashOf(REAPER).slice(0, 16)}`);
  const reaper = await install(shelf, folder, REAPER, findAddon());
  return { ...reaper, command: [...runtime, reaper.path] };
}

function requireNode(why: string): string {
  const node = findNode();
  if (node !== undefined) return node;
  throw new Error(
    `This host needs Node, because ${why}, and it does not itself run on a plain Node. ` +
      'Put "node" 22.13 or later on its PATH.',
  );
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
  shelf: Shelf,
  folder: string,
  source: string,
  addon: string | undefined,
): Promise<Installed> {
  const program = new Copy(shelf, folder, source);
  const addonCopy = addon && existsSync(addon) ? new Copy(shelf, folder, addon) : undefined;
  async function restore(): Promise<void> {
    await addonCopy?.restore();
    await program.restore();
  }
  await restore();
  return { path: program.path, command: [program.path], restore };
}

function hashOf(file: string): string {
  return createHash("sha256").update(readFileSync(file)).digest("hex");
}
