import { bindHangUpWatch } from "../hang-up.ts";
import { killPid } from "../kill.ts";
import { tryKoffi } from "../koffi.ts";
import { leaveParentGroup, wasOrphaned } from "../posix.ts";
import type { Platform } from "../types.ts";
import { contain } from "./container.ts";
import { createPsReader, type PsOptions } from "./ps.ts";
import { readPortableRealm } from "./realm.ts";

const PARENT_POLL_MS = 100;

/** Process groups and `ps`: what every Unix has. */
export function createPortablePlatform(options: PsOptions = {}): Platform {
  const { find, list, usage } = createPsReader(options);
  const koffi = tryKoffi();

  return {
    name: "portable",
    abilities: { oomScore: false, splitsSharedMemory: false },
    realm: readPortableRealm,
    find,
    list,
    usage,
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
      return process.ppid === parentPid && (expectedPid !== undefined || !wasOrphaned());
    },
    watchHangUp: koffi && bindHangUpWatch(koffi),
    contain(command, options) {
      if (!options.inTerminal) leaveParentGroup();
      return contain(list, command, options);
    },
  };
}
