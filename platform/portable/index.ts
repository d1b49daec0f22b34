import { killPid } from "../kill.ts";
import { loadKoffi } from "../koffi.ts";
import { bindPosixCalls, type PosixCalls } from "../posix.ts";
import type { Platform } from "../types.ts";
import { contain } from "./container.ts";
import { createPsReader, type PsOptions } from "./ps.ts";
import { readPortableRealm } from "./realm.ts";

const PARENT_POLL_MS = 100;

/** Process groups and `ps`: what every Unix has. */
export function createPortablePlatform(options: PsOptions = {}): Platform {
  const { find, list, residentBytes } = createPsReader(options);
  const posix = tryPosixCalls();

  return {
    name: "portable",
    realm: readPortableRealm,
    find,
    list,
    residentBytes,
    timeOf: (birth) => Number(birth) * 1000,
    async deliver({ pid, birth }, signal) {
      return (await find(pid))?.birth === birth ? killPid(pid, signal) : "gone";
    },
    watchParent(expectedPid, onDeath) {
      const parentPid = expectedPid ?? process.ppid;
      const timer = setInterval(() => {
        if (process.ppid === parentPid) return;
        clearInterval(timer);
        onDeath();
      }, PARENT_POLL_MS);
      return process.ppid === parentPid && (expectedPid !== undefined || !posix?.wasOrphaned());
    },
    contain(command) {
      posix?.leaveParentGroup();
      return contain(list, command);
    },
  };
}

function tryPosixCalls(): PosixCalls | undefined {
  try {
    return bindPosixCalls(loadKoffi());
  } catch {
    return undefined;
  }
}
