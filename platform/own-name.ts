import { writeFileSync } from "node:fs";

/** The name that `top` shows on Linux. `process.title` would overwrite the arguments, which are proof. */
export function setOwnName(name: string): void {
  try {
    if (process.platform === "linux") writeFileSync("/proc/self/comm", name);
  } catch {
    // Without `/proc` there is no `top` either.
  }
}
