import { errorMessage } from "./errors.ts";
import type { Platform } from "./types.ts";

const PLATFORM_VARIABLE = "ACPX_LIFECYCLE_PLATFORM";

/** The strongest back end that works here. Each loads on demand, which keeps the wrapper quick. */
export async function loadPlatform(): Promise<Platform> {
  const wanted = process.env[PLATFORM_VARIABLE];
  if (wanted && wanted !== "portable") {
    throw new Error(`${PLATFORM_VARIABLE} must be "portable" or unset, but is "${wanted}".`);
  }

  let fallbackReason: string | undefined;
  if (process.platform === "linux" && !wanted) {
    try {
      return (await import("./linux/index.ts")).createLinuxPlatform();
    } catch (error) {
      fallbackReason = errorMessage(error).split("\n")[0];
    }
  }
  return { ...(await import("./portable/index.ts")).createPortablePlatform(), fallbackReason };
}
