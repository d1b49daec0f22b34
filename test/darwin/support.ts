import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { execaSync } from "execa";
import { loadPlatform } from "../../platform/index.ts";
import { inPackage } from "../support/paths.ts";
import { runPrompt, session } from "../support/sessions.ts";
import { until } from "../support/wait.ts";

const standIn = process.env.ACPX_LIFECYCLE_DARWIN_STAND_IN;

export const SIMULATED = { skip: !standIn && "needs the simulation, which runs on Linux" };

export const platform = await loadPlatform();
assert.equal(platform.name, "darwin", platform.fallbackReason);

export const ROSTERS = join(
  standIn ? join(dirname(standIn), "T") : execaSync`getconf DARWIN_USER_TEMP_DIR`.stdout,
  "acpx-lifecycle-trees",
);

const darwinFixture = (name) => inPackage(`test/darwin/fixtures/${name}`);

/** The path of the roster in which some wrapper has this process. */
export async function followed(pid) {
  const { uniqueId } = (await platform.list()).at(pid);
  const hasIt = (path) => {
    try {
      return JSON.parse(readFileSync(path, "utf8")).members.includes(uniqueId);
    } catch {
      return false;
    }
  };
  const paths = () =>
    existsSync(ROSTERS) ? readdirSync(ROSTERS).map((n) => join(ROSTERS, n)) : [];
  const find = () => paths().find((path) => path.endsWith(".json") && hasIt(path));
  return until("the wrapper has followed it", find);
}

export const stepsCommand = (scene, steps) => [
  ...["perl", darwinFixture("steps.pl"), scene.treeFolder],
  ...steps.split(" "),
];

async function paused({ treeFolder }) {
  const path = join(treeFolder, "paused");
  return Number(await until("it pauses", () => existsSync(path) && readFileSync(path, "utf8")));
}

/** Rigs the race: the wrapper has followed the tree as far as its pause, and is stopped from there. */
export async function growUnseen(scene, wrapperPid) {
  await followed(await paused(scene));
  process.kill(wrapperPid, "SIGSTOP");
  await until("the wrapper has stopped", async () => (await platform.find(wrapperPid)).stopped);
  writeFileSync(join(scene.treeFolder, "go"), "");
  return scene.grown();
}

/** What a wrapper can prove of a daemon that is born while it is not looking. */
export const UNSEEN = [
  { name: "a double fork that kept its environment", steps: "child pause orphan setsid orphan" },
  { name: "a retitled Node daemon", steps: "child pause orphan setsid orphan node" },
  { name: "the bare orphan of a known parent", steps: "child bare pause orphan setsid" },
  {
    name: "a bare double fork whose middle process was seen",
    steps: "child bare child setsid pause orphan",
  },
  {
    name: "a bare double fork in the adapter's session",
    steps: "child bare pause orphan setpgid orphan",
  },
  {
    name: "a bare double fork in a known leader's session",
    steps: "child bare setsid pause child setpgid orphan",
  },
  {
    name: "a bare double fork in a session of its own",
    steps: "child bare pause orphan setsid orphan",
    escapes: true,
  },
  { name: "a bare orphan that execs", steps: "child pause orphan setsid bare", escapes: true },
];

/** A host with one session, and a daemon there that only the wrapper's roster can prove. */
export async function hostWithDaemon(scene) {
  const host = await scene.host();
  const handle = await host.call("ensureSession", session());
  await host.call("say", handle, runPrompt(stepsCommand(scene, "bare setsid pause orphan")));
  await followed(await paused(scene));
  writeFileSync(join(scene.treeFolder, "go"), "");
  const daemon = await scene.grown();
  await followed(daemon);
  return { host, handle, daemon, lease: (await host.call("listLeases"))[0] };
}
