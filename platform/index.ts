import { errorMessage } from "./errors.ts";
import type { Platform } from "./types.ts";

const PLATFORM_VARIABLE = "ACPX_LIFECYCLE_PLATFORM";
/** For tests: the path of a library that stands in for macOS. */
const STAND_IN_VARIABLE = "ACPX_LIFECYCLE_DARWIN_STAND_IN";

/** The strongest back end that works here. Each loads on demand, which keeps the wrapper quick. */
export async function loadPlatform(): Promise<Platform> {
  const wanted = process.env[PLATFORM_VARIABLE];
  if (wanted && wanted !== "portable") {
    throw new Error(`${PLATFORM_VARIABLE} must be "portable" or unset, but is "${wanted}".`);
  }

  if (process.platform === "win32") return loadWindows(wanted);

  let fallbackReason: string | undefined;
  try {
    const native = wanted ? undefined : await loadNative();
    if (native) return native;
  } catch (error) {
    fallbackReason = errorMessage(error).split("\n")[0];
  }
  return { ...(await import("./portable/index.ts")).createPortablePlatform(), fallbackReason };
}

async function loadNative(): Promise<Platform | undefined> {
  const standIn = process.env[STAND_IN_VARIABLE] || undefined;
  if (process.platform === "darwin" || standIn) {
    return (await import("./darwin/load.ts")).loadDarwinPlatform(standIn);
  }
  if (process.platform === "linux") return (await import("./linux/index.ts")).createLinuxPlatform();
  return undefined;
}

/** Windows has neither groups nor `ps`, so there is nothing to fall back to. */
async function loadWindows(wanted: string | undefined): Promise<Platform> {
  if (wanted) throw new Error(`Windows has no portable back end. Unset ${PLATFORM_VARIABLE}.`);
  try {
    return (await import("./windows/index.ts")).createWindowsPlatform();
  } catch (cause) {
    const reason = errorMessage(cause).replace(/\r?\n.*/s, "");
    throw new Error(
      `Windows cannot hold a process tree without koffi's addon, which did not load (${reason}). ` +
        "Keep koffi.node beside the wrapper, or reinstall on a 64-bit Node with optional dependencies.",
      { cause },
    );
  }
}
