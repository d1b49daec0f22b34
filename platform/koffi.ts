import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { basename, dirname, join } from "node:path";
import type * as KoffiModule from "koffi";

export type Koffi = typeof KoffiModule;

export const ADDON_FILE = "koffi.node";

const require = createRequire(import.meta.filename);

/** An installed wrapper has the addon beside it. Everything else has the package. */
export function loadKoffi(): Koffi {
  const beside = join(dirname(import.meta.filename), ADDON_FILE);
  try {
    return require(existsSync(beside) ? beside : "koffi") as Koffi;
  } catch (error) {
    // An offline install has no package, but may be on the platform that the binary was built for.
    try {
      return require(join(dirname(import.meta.filename), "..", "bin", ADDON_FILE)) as Koffi;
    } catch {
      throw error;
    }
  }
}

export function tryKoffi(): Koffi | undefined {
  try {
    return loadKoffi();
  } catch {
    return undefined;
  }
}

/** The addon that the package picked for this machine, if there is one that loads. */
export function findAddon(): string | undefined {
  if (!tryKoffi()) return undefined;
  return Object.keys(require.cache).find((file) => basename(file) === ADDON_FILE);
}
