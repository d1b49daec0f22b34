import { basename, join } from "node:path";

/** Where to listen, given a private folder. Windows has named pipes instead, which only their maker may write to. */
export function socketPathFor(folder: string): string {
  return process.platform === "win32" ? `\\\\.\\pipe\\${basename(folder)}` : join(folder, "socket");
}
