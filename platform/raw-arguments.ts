import { isUtf8 } from "node:buffer";
import { existsSync, readFileSync } from "node:fs";

const OWN_COMMAND = "/proc/self/cmdline";

/**
 * The index of an argument that was not UTF-8, or -1. Node has put U+FFFD in place of its bytes, and
 * only Linux shows whether that character was there to begin with. Windows has no such arguments.
 */
export function findUndecodable(args: readonly string[]): number {
  const index = args.findIndex((word) => word.includes("\ufffd"));
  if (index < 0 || process.platform === "win32") return -1;
  if (!existsSync(OWN_COMMAND)) return index;
  const raw = readFileSync(OWN_COMMAND, "latin1").split("\0").slice(0, -1).slice(-args.length);
  return raw.findIndex((word) => !isUtf8(Buffer.from(word, "latin1")));
}
