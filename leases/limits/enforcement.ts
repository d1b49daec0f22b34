import { findPlace, type Place } from "../../platform/linux/cgroups/index.ts";
import type { Platform } from "../../platform/types.ts";

/** What holds a session to `maxMemoryBytes` and `maxProcesses`. */
export type Enforcement = {
  /** The kernel does, with a Linux cgroup or a Windows Job. Sampling can be outrun. */
  enforcedBy: "cgroup" | "job" | "sampling";
  /** Why it is not the kernel. */
  reason?: string;
  /** The step that would make it the kernel. */
  remedy?: string;
};

export async function findEnforcement(
  { name }: Platform,
  { divideCgroup }: { divideCgroup: boolean },
  hostPid = process.pid,
): Promise<{ limits: Enforcement; place?: Place }> {
  if (name === "windows") return { limits: { enforcedBy: "job" } };
  if (name !== "linux") {
    const reason = `the ${name} back end has no cgroups`;
    const remedy = "Run the host on Linux with systemd, and with the linux back end.";
    return { limits: { enforcedBy: "sampling", reason, remedy } };
  }
  const place = await findPlace(hostPid, divideCgroup);
  if (place.kind !== "none") return { limits: { enforcedBy: "cgroup" }, place };
  return { limits: { enforcedBy: "sampling", reason: place.why, remedy: place.remedy } };
}

/** Begins in lower case, and leaves the remedy out. */
export function describeEnforcement({ enforcedBy, reason }: Enforcement): string {
  const subject = "limits on memory and processes are enforced";
  if (enforcedBy === "sampling") return `${subject} by sampling, because ${reason ?? ""}`;
  return `${subject} by the kernel, with ${enforcedBy === "job" ? "a Job" : "a cgroup"} for each limited session`;
}
