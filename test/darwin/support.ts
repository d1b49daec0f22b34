import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { loadPlatform } from "../../platform/index.ts";
import { inPackage } from "../support/paths.ts";
import { runPrompt, session } from "../support/sessions.ts";
import { OWN_PERL } from "../support/systems.ts";
import { until } from "../support/wait.ts";
import { followed } from "./rosters.ts";

const standIn = process.env.ACPX_LIFECYCLE_DARWIN_STAND_IN;

export const SIMULATED = { skip: !standIn && "needs the simulation, which runs on Linux" };

export const platform = await loadPlatform();
assert.equal(platform.name, "darwin", platform.fallbackReason);

export const darwinFixture = (name) => inPackage(`test/darwin/fixtures/${name}`);

export const stepsCommand = (scene, steps, perl = "perl") => [
  ...[perl, darwinFixture("steps.pl"), scene.treeFolder],
  ...steps.split(" "),
];

/** Resolves once the tree has come to this step, and the wrapper has followed it there. */
async function followedTo({ treeFolder }, step) {
  const path = join(treeFolder, step);
  const pid = await until(
    `it is at "${step}"`,
    () => existsSync(path) && readFileSync(path, "utf8"),
  );
  await followed(Number(pid));
}

const resume = ({ treeFolder }, step) => writeFileSync(join(treeFolder, `${step}.over`), "");

/** Rigs the race: the wrapper has followed the tree as far as its pause, and is stopped from there. */
export async function growUnseen(scene, wrapperPid, steps) {
  if (steps.includes("wait")) {
    await followedTo(scene, "wait");
    resume(scene, "wait");
  }
  await followedTo(scene, "pause");
  process.kill(wrapperPid, "SIGSTOP");
  await until("the wrapper has stopped", async () => (await platform.find(wrapperPid)).stopped);
  resume(scene, "pause");
  return scene.grown();
}

/**
 * What a wrapper can prove of a daemon that is born while it is not looking. Apple's Perl hides the
 * environment. `escapesHost`: it is lost if the wrapper is killed before it looks again.
 */
export const UNSEEN = [
  {
    name: "a double fork whose environment shows",
    steps: "child pause orphan setsid orphan",
    perl: OWN_PERL,
  },
  { name: "a retitled Node daemon", steps: "child pause orphan setsid orphan node" },
  { name: "the orphan of a known parent", steps: "child pause orphan setsid" },
  { name: "an orphan that execs", steps: "child pause orphan setsid bare" },
  {
    name: "an orphan that execs, as its parent had",
    steps: "child wait bare pause orphan setsid bare",
  },
  { name: "a double fork whose middle process was seen", steps: "child child setsid pause orphan" },
  { name: "a double fork in the adapter's session", steps: "child pause orphan setpgid orphan" },
  {
    name: "a double fork in a known leader's session",
    steps: "child setsid pause child setpgid orphan",
  },
  { name: "the job of a detached shell that has ended", steps: "child setsid pause orphan bare" },
  {
    name: "a double fork in the session of a leader that has just ended",
    steps: "child pause setsid orphan orphan bare",
    escapesHost: true,
  },
  {
    name: "a double fork beside a member, in the session of a leader that ended earlier",
    steps: "child setsid wait orphan pause child orphan bare",
  },
  {
    name: "a double fork in a session whose leader was never seen",
    steps: "child pause orphan setsid orphan",
    escapes: true,
  },
];

/** A host with one session, and a daemon there that only the wrapper's roster can prove. */
export async function hostWithDaemon(scene) {
  const host = await scene.host();
  const handle = await host.call("ensureSession", session());
  await host.call("say", handle, runPrompt(stepsCommand(scene, "bare setsid pause orphan")));
  await followedTo(scene, "pause");
  resume(scene, "pause");
  const daemon = await scene.grown();
  await followed(daemon);
  return { host, handle, daemon, lease: (await host.call("listLeases"))[0] };
}
