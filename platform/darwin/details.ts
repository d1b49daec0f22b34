import type { ProcessDetails } from "../types.ts";
import { readText, sysctl, type DarwinCalls } from "./calls.ts";
import { CONSTANTS } from "./layout.ts";

const { ARG_MAX, CTL_KERN, KERN_PROCARGS2, PROC_PIDPATHINFO_MAXSIZE } = CONSTANTS;

let stack: Buffer | undefined;

/** Whichever process has this pid now. Another user's shows only its executable. */
export function readDetails(calls: DarwinCalls, pid: number): ProcessDetails {
  // The kernel refuses a larger buffer, and silently fills a short one with the wrong bytes.
  stack ??= Buffer.alloc(ARG_MAX);
  const length = sysctl(calls, [CTL_KERN, KERN_PROCARGS2, pid], stack);
  const path = Buffer.alloc(PROC_PIDPATHINFO_MAXSIZE);
  return {
    executable: calls.proc_pidpath(pid, path, path.length) > 0 ? readText(path) : undefined,
    ...(length ? parseStack(stack.subarray(0, length)) : {}),
  };
}

/** The count of arguments, the path and its padding, the arguments, and then the environment. */
function parseStack(bytes: Buffer): ProcessDetails {
  const count = bytes.readInt32LE();
  const strings = bytes
    .toString("utf8", Int32Array.BYTES_PER_ELEMENT)
    .replace(/^[^\0]*\0+/, "")
    .split("\0");
  // A new title leaves a run of NULs in place of the arguments, where `ps` gives up.
  const environment = strings.slice(count).filter((entry) => entry !== "");
  // Apple's own programs have one too, which the kernel withholds.
  return { argv: strings.slice(0, count), environment: environment[0] ? environment : undefined };
}
