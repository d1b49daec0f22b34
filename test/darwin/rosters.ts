import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { execaSync } from "execa";
import { loadPlatform } from "../../platform/index.ts";
import { until } from "../support/wait.ts";

/** Only a wrapper with a lease keeps a roster. */
export function leaseOf(scene) {
  return { OPENCLAW_ACPX_LEASE_ID: "L", OPENCLAW_GATEWAY_INSTANCE_ID: scene.folder };
}

export function rosterFolder() {
  const standIn = process.env.ACPX_LIFECYCLE_DARWIN_STAND_IN;
  return join(
    standIn ? join(dirname(standIn), "T") : execaSync`getconf DARWIN_USER_TEMP_DIR`.stdout,
    "acpx-lifecycle-trees",
  );
}

/** The path of the roster in which some wrapper has this process, with the program that it runs. */
export function rosterOf(entry) {
  const hasIt = (path) => {
    try {
      const { members, versions } = JSON.parse(readFileSync(path, "utf8"));
      return members.includes(entry?.uniqueId) && versions.includes(entry?.version);
    } catch {
      return false;
    }
  };
  const folder = rosterFolder();
  const paths = existsSync(folder) ? readdirSync(folder).map((name) => join(folder, name)) : [];
  return paths.find((path) => path.endsWith(".json") && hasIt(path));
}

export async function findRoster(pid) {
  const platform = await loadPlatform();
  return rosterOf((await platform.list()).at(pid));
}

export const followed = (pid) => until("the wrapper has followed it", () => findRoster(pid));
