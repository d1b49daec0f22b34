import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fixture } from "./paths.ts";
import { runPrompt } from "./sessions.ts";
import { adapterFor } from "./shapes.ts";

/** The ways in which a tree ends when there is no controller. */
export const ENDINGS = [
  { name: "the parent is killed", end: ({ parent }) => parent.kill("SIGKILL") },
  {
    name: "the parent's group is killed",
    end: ({ parent }) => process.kill(-parent.pid, "SIGKILL"),
    hitsGroup: true,
  },
  {
    name: "its child gets TERM",
    end: ({ childPid }) => process.kill(childPid, "SIGTERM"),
    hitsChild: true,
  },
  { name: "the adapter exits", end: ({ prompt }) => prompt("crash") },
];

/** Grows a row's tree under a plain parent, with `front` before the adapter's command. */
export async function grow(scene, row, front, env) {
  const pidFile = join(scene.folder, "child.pid");
  const command = [fixture("parent.mjs"), pidFile, ...front, ...adapterFor(scene, row)];
  const parent = spawn(process.execPath, command, {
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
    env: { ...process.env, ...env },
  });
  const prompt = (text) => {
    const request = { id: 1, method: "session/prompt", params: { prompt: [{ text }] } };
    parent.stdin.write(`${JSON.stringify(request)}\n`);
  };
  prompt(runPrompt(scene.shape(row.shape, "perl")));
  await scene.grown();
  return { parent, prompt, childPid: Number(readFileSync(pidFile, "utf8")) };
}
