import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, realpathSync } from "node:fs";
import { rm } from "node:fs/promises";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { until } from "../support/wait.ts";

const PATIENCE_MS = 120_000;

export const fixture = (name) => [process.execPath, join(import.meta.dirname, "fixtures", name)];
export const AGENT = fixture("agent.mjs");
export const eventually = (what, check) => until(what, check, PATIENCE_MS);

/** A folder, and the fixtures that one test starts. They all exit when it ends. */
export async function openScene(t, habits = "") {
  const folder = realpathSync.native(mkdtempSync(join(tmpdir(), "scene ")));
  const pipe = `\\\\.\\pipe\\scene-${randomUUID()}`;
  const env = { SCENE_PIPE: pipe, AGENT_HABITS: habits };
  const actors = [];
  const endings = [];

  const server = createServer((socket) => {
    const actor = { alive: true, socket, exit: (code) => socket.write(String(code)) };
    actors.push(actor);
    socket.on("error", () => {}).on("close", () => (actor.alive = false));
    createInterface({ input: socket })
      .on("line", (line) => Object.assign(actor, JSON.parse(line)))
      .on("error", () => {});
  });
  await once(server.listen(pipe), "listening");
  t.after(async () => {
    for (const end of endings) await end();
    server.close();
    for (const { socket } of actors) socket.destroy();
    await rm(folder, { recursive: true, force: true, maxRetries: 20 });
  });

  /** The next fixture to report in this role. */
  async function meet(role) {
    const isNew = (actor) => actor.role === role && !actor.met;
    return Object.assign(await eventually(`the ${role} runs`, () => actors.find(isNew)), {
      met: true,
    });
  }

  function start([program, ...args], options = {}) {
    const child = spawn(program, args, {
      ...options,
      env: { ...process.env, ...env, ...options.env },
    });
    const output = { stdout: "", stderr: "" };
    for (const stream of ["stdout", "stderr"]) {
      child[stream]?.setEncoding("utf8").on("data", (text) => (output[stream] += text));
    }
    const exited = once(child, "close").then(([code]) => code);
    endings.push(() => child.kill());
    return { child, output, exited };
  }

  return {
    folder,
    env,
    meet,
    start,
    atEnd: (end) => endings.push(end),
    meetTree: async () => [await meet("adapter"), await meet("helper"), await meet("orphan")],
    startBystander() {
      start([...fixture("idler.mjs"), "bystander"]);
      return meet("bystander");
    },
  };
}

export function assertAllDie(actors) {
  const roles = actors.map(({ role }) => role).join(", ");
  return eventually(`these are dead: ${roles}`, () => actors.every(({ alive }) => !alive));
}

/** Only a process that was never terminated can still answer. */
export async function assertAllLive(actors) {
  for (const actor of actors) {
    actor.answered = false;
    actor.socket.write("?");
    await eventually(`the ${actor.role} answers`, () => actor.answered || !actor.alive);
    assert.ok(actor.answered, `the ${actor.role} is dead`);
  }
}
