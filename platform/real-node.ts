import { existsSync } from "node:fs";
import { delimiter, isAbsolute, join } from "node:path";

/**
 * A program that runs the script that it is given. `process.execPath` is none in a single executable,
 * a compiled Bun program or Electron, where it would start the host again.
 */
export function findNode(): string | undefined {
  const { bun, deno, electron, nw, pkg } = process.versions;
  const isEmbedded = bun ?? deno ?? electron ?? nw ?? pkg;
  if (!isEmbedded && !process.getBuiltinModule("node:sea").isSea()) return process.execPath;

  const file = process.platform === "win32" ? "node.exe" : "node";
  const folders = (process.env.PATH ?? "").split(delimiter).filter(isAbsolute);
  return folders.map((folder) => join(folder, file)).find(existsSync);
}
