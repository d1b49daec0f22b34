import { readNumber, readText, type DarwinCalls } from "./calls.ts";
import { CONSTANTS, STRUCTS } from "./layout.ts";

const ROOM = 1024;
const APPLE_SILICON_TICK_NS = 125 / 3;

export function readBootId(calls: DarwinCalls): string {
  const [id, size] = [Buffer.alloc(ROOM), BigUint64Array.of(BigInt(ROOM))];
  if (calls.sysctlbyname("kern.bootsessionuuid", id, size, null, 0) !== 0) {
    throw calls.failure("sysctlbyname");
  }
  return readText(id);
}

/** The user's private temporary folder, whatever `TMPDIR` says. A sandbox may withhold it. */
export function readUserFolder(calls: DarwinCalls): string | undefined {
  const path = Buffer.alloc(ROOM);
  const length = calls.confstr(CONSTANTS._CS_DARWIN_USER_TEMP_DIR, path, ROOM);
  return length > 0 && length <= ROOM ? readText(path) : undefined;
}

export function nanosecondsPerTick(calls: DarwinCalls): number {
  // Rosetta gives an Intel Mac's timebase, but the kernel still counts in its own ticks.
  if (isTranslated(calls)) return APPLE_SILICON_TICK_NS;
  const { size, fields } = STRUCTS.timebase;
  const timebase = Buffer.alloc(size);
  calls.mach_timebase_info(timebase);
  return readNumber(timebase, fields.nanoseconds) / readNumber(timebase, fields.perTicks);
}

/** Whether this is an Intel program that Rosetta runs on Apple silicon. */
function isTranslated(calls: DarwinCalls): boolean {
  const answer = Int32Array.of(0);
  const size = BigUint64Array.of(BigInt(answer.byteLength));
  const status = calls.sysctlbyname("sysctl.proc_translated", answer, size, null, 0);
  return status === 0 && answer[0] === 1;
}
