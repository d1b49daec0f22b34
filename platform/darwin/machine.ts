import { readText, type DarwinCalls } from "./calls.ts";
import { CONSTANTS } from "./layout.ts";

const ROOM = 1024;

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
