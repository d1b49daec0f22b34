import { existsSync } from "node:fs";
import { basename, dirname, join, toNamespacedPath } from "node:path";
import type * as KoffiModule from "koffi";

export type Koffi = typeof KoffiModule;

export type Libc = ReturnType<Koffi["load"]>;

export const ADDON_FILE = "koffi.node";

let koffi: Koffi | undefined;
let preferred: string | undefined;
let libc: Libc | undefined;
const bound = new Map<string, ((...args: unknown[]) => number) | undefined>();

/** An installed wrapper has the addon beside it. Everything else has the package. */
export function loadKoffi(): Koffi {
  const beside = join(dirname(import.meta.filename), ADDON_FILE);
  return (koffi ??= existsSync(beside) ? openAddon(beside) : loadPackage());
}

/** For a process that is in a hurry: the package takes several milliseconds to pick an addon. */
export function preferAddon(file: string): void {
  try {
    koffi ??= openAddon(file);
    preferred = file;
  } catch {
    // The package is asked, as usual.
  }
}

function loadPackage(): Koffi {
  try {
    return createRequire()("koffi") as Koffi;
  } catch (error) {
    // An offline install has no package, but may be on the platform that the binary was built for.
    try {
      return createRequire()(join(dirname(import.meta.filename), "..", "bin", ADDON_FILE)) as Koffi;
    } catch {
      throw error;
    }
  }
}

/** Quicker than `require`, which the wrapper would load for this alone. */
function openAddon(file: string): Koffi {
  const addon = { exports: {} };
  process.dlopen(addon, toNamespacedPath(file));
  return addon.exports as Koffi;
}

function createRequire(): NodeJS.Require {
  return process.getBuiltinModule("node:module").createRequire(import.meta.filename);
}

export function tryKoffi(): Koffi | undefined {
  try {
    return loadKoffi();
  } catch {
    return undefined;
  }
}

/** The C library's functions, on a Unix that has the addon. */
export function tryLibc(): Libc | undefined {
  return process.platform === "win32" ? undefined : (libc ??= tryKoffi()?.load(null));
}

/**
 * Calls one of them. Where there is none, the call fails. Each is bound at its first use and then
 * kept, since Bun crashes when it collects one.
 */
export function call(prototype: string, ...args: unknown[]): number {
  if (!bound.has(prototype)) bound.set(prototype, tryLibc()?.func(prototype));
  return bound.get(prototype)?.(...args) ?? -1;
}

/** The addon that the package picked for this machine, if there is one that loads. */
export function findAddon(): string | undefined {
  if (!tryKoffi()) return undefined;
  return (
    preferred ?? Object.keys(createRequire().cache).find((file) => basename(file) === ADDON_FILE)
  );
}
