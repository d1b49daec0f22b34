import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { wrapperBinaryPath as WRAPPER } from "acpx-lifecycle";
import { AGENT, assertAllDie, assertAllLive, eventually, openScene } from "./scene.ts";

function startWithChannel(scene, command, request = {}) {
  const started = scene.start([WRAPPER, "--no-handshake", "--", ...command], {
    env: { ACPX_WRAPPER_CHANNEL: JSON.stringify({ hostPid: process.pid, ...request }) },
    stdio: ["pipe", "pipe", "pipe", "pipe"],
  });
  const channel = started.child.stdio[3];
  const reports = [];
  createInterface({ input: channel }).on("line", (line) => reports.push(JSON.parse(line)));
  const heard = (type) => eventually(type, () => reports.find((report) => report.type === type));
  return { ...started, channel, heard };
}

test("the channel tells of the start, the exit and the end, and stdout is the command's", async (t) => {
  const scene = await openScene(t);
  const command = [process.execPath, "-e", "console.log(process.pid); process.exitCode = 7"];
  const { output, exited, heard } = startWithChannel(scene, command);
  assert.equal(await exited, 7);
  assert.equal(output.stdout, `${(await heard("started")).adapterPid}\n`);
  assert.deepEqual((await heard("exited")).status, { code: 7 });
  assert.deepEqual((await heard("done")).survivors, []);
});

test("a command that cannot start is reported with an errno's name", async (t) => {
  const scene = await openScene(t);
  const notes = join(scene.folder, "notes.exe");
  writeFileSync(notes, "not a program");
  assert.equal((await startWithChannel(scene, ["no-such"]).heard("failed")).code, "ENOENT");
  assert.equal((await startWithChannel(scene, [notes]).heard("failed")).code, "ENOEXEC");
});

test("the tree ends when its host closes the channel", async (t) => {
  const scene = await openScene(t);
  const { channel } = startWithChannel(scene, AGENT);
  const tree = await scene.meetTree();
  await assertAllLive(tree);
  channel.destroy();
  await assertAllDie(tree);
});

test("a lingering tree outlives its command, and the wrapper leaves with its last member", async (t) => {
  const scene = await openScene(t);
  const { exited, heard } = startWithChannel(scene, AGENT, { linger: true });
  const [adapter, ...helpers] = await scene.meetTree();
  adapter.exit(23);
  assert.deepEqual((await heard("exited")).status, { code: 23 });

  // A tree that does not linger, and loses its command later, is gone by now.
  startWithChannel(scene, AGENT);
  const twin = await scene.meetTree();
  twin[0].exit(0);
  await assertAllDie(twin);
  await assertAllLive(helpers);

  for (const helper of helpers) helper.exit(0);
  assert.equal(await exited, 23);
});
