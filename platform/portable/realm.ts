import { execFile } from "node:child_process";
import { hostname } from "node:os";
import { promisify } from "node:util";
import { readLinuxRealm } from "../linux/realm.ts";
import type { Realm } from "../types.ts";

export async function readPortableRealm(): Promise<Realm> {
  if (process.platform === "linux") return readLinuxRealm("portable");
  const machine = hostname();
  // Births here are calendar times, so where there is no boot id they still never repeat.
  if (process.platform !== "darwin") return { machine, boot: machine, namespace: "portable" };
  const { stdout } = await promisify(execFile)("/usr/sbin/sysctl", ["-n", "kern.bootsessionuuid"]);
  return { machine, boot: stdout.trim(), namespace: "portable" };
}
