import assert from "node:assert/strict";
import { copyFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { wrapperBinaryPath as WRAPPER } from "acpx-lifecycle";
import { AGENT, assertAllDie, assertAllLive, eventually, fixture, openScene } from "./scene.ts";

const AN_HOUR = "--grace-ms=3600000";

test("the handshake names the wrapper and the adapter, and no group", async (t) => {
  const scene = await openScene(t, "alone");
  const env = { OPENCLAW_ACPX_LEASE_ID: "lease", OPENCLAW_GATEWAY_INSTANCE_ID: "gateway" };
  const { child, output } = scene.start([WRAPPER, "--", ...AGENT], { env });
  const adapter = await scene.meet("adapter");
  await eventually("the handshake comes", () => output.stdout.endsWith("\n"));

  assert.deepEqual(JSON.parse(output.stdout), {
    jsonrpc: "2.0",
    method: "_acpx/wrapper_ready",
    params: {
      version: 1,
      leaseId: "lease",
      gatewayInstanceId: "gateway",
      rootPid: child.pid,
      adapterPid: adapter.pid,
    },
  });
});

const ENDINGS = [
  { ending: "its parent is killed", end: ({ parent }) => process.kill(parent.pid) },
  { ending: "the wrapper is killed", end: ({ parent }) => process.kill(parent.childPid) },
  { ending: "the adapter exits", end: ({ adapter }) => adapter.exit(0) },
];

const POOLS = [
  { pool: "", env: {} },
  { pool: ", with one thread in Node's pool", env: { UV_THREADPOOL_SIZE: "1" } },
];
const CASES = ENDINGS.flatMap((ending) => POOLS.map((pool) => ({ ...ending, ...pool })));

for (const { ending, end, pool, env } of CASES) {
  test(`the whole tree dies when ${ending}${pool}`, async (t) => {
    const scene = await openScene(t);
    const bystander = await scene.startBystander();
    scene.start([...fixture("parent.mjs"), WRAPPER, "--", ...AGENT], { env });
    const [parent, tree] = [await scene.meet("parent"), await scene.meetTree()];
    await assertAllLive(tree);

    end({ parent, adapter: tree[0] });
    await assertAllDie(tree);
    await assertAllLive([bystander]);
  });
}

test("twin: without the Job, the same tree outlives its parent and its adapter", async (t) => {
  const scene = await openScene(t);
  scene.start([...fixture("parent.mjs"), ...AGENT]);
  const [parent, [adapter, ...helpers]] = [await scene.meet("parent"), await scene.meetTree()];

  process.kill(parent.pid);
  await assertAllDie([parent]);
  await assertAllLive([adapter]);
  process.kill(adapter.pid);
  await assertAllDie([adapter]);
  await assertAllLive(helpers);
});

test("a program that asks to break away from its Job starts, and ends with the tree", async (t) => {
  const scene = await openScene(t);
  const { child } = scene.start([WRAPPER, "--", ...fixture("breakaway.mjs")]);
  const adapter = await scene.meet("adapter");
  assert.equal(adapter.windowsError, undefined);
  const runaway = await scene.meet("runaway");
  await assertAllLive([runaway]);
  child.kill();
  await assertAllDie([adapter, runaway]);
});

test("helpers get the grace period after the adapter, and it ends when they do", async (t) => {
  const scene = await openScene(t);
  const { exited } = scene.start([WRAPPER, AN_HOUR, "--", ...AGENT]);
  const [adapter, ...helpers] = await scene.meetTree();

  adapter.exit(23);
  await assertAllDie([adapter]);
  // Starting a process takes far longer than the wrapper would need to kill them.
  await scene.startBystander();
  await assertAllLive(helpers);
  for (const helper of helpers) helper.exit(0);
  assert.equal(await exited, 23);
});

for (const { server, command } of [
  { server: "reads it", command: AGENT },
  { server: "leaves it unread", command: [...fixture("idler.mjs"), "adapter"] },
]) {
  test(`with --eof-grace-ms, the end of input ends a server that ${server}`, async (t) => {
    const scene = await openScene(t, "alone");
    const twin = scene.start([WRAPPER, "--", ...command]);
    const unwatched = await scene.meet("adapter");
    const { child, output } = scene.start([WRAPPER, "--eof-grace-ms=0", "--", ...command]);
    const adapter = await scene.meet("adapter");
    await assertAllLive([adapter]);

    // Node's own `end` would keep the pipe open until all of it had been read.
    for (const { stdin } of [twin.child, child]) {
      stdin.write('{"method":"session/cancel"}\n', () => stdin.destroy());
    }
    await assertAllDie([adapter]);
    await assertAllLive([unwatched]);
    assert.equal(output.stderr, "");
  });
}

test("100 MB pass through unchanged", async (t) => {
  const scene = await openScene(t);
  const echo = [process.execPath, "-e", "process.stdin.pipe(process.stdout)"];
  const { child, output, exited } = scene.start([WRAPPER, "--no-handshake", "--", ...echo]);
  const text = "\r\n\n\x1a\0é\r.!".repeat(10_000_000);
  child.stdin.end(text);
  assert.equal(await exited, 0);
  assert.ok(output.stdout === text);
});

test("NODE_OPTIONS is the adapter's, and the wrapper can wrap itself", async (t) => {
  const scene = await openScene(t);
  const env = { NODE_OPTIONS: "--no-deprecation" };
  const { child } = scene.start([WRAPPER, "--", WRAPPER, "--", ...AGENT], { env });
  const tree = await scene.meetTree();
  assert.equal(tree[0].nodeOptions, env.NODE_OPTIONS);
  child.kill();
  await assertAllDie(tree);
});

test("a missing command gives 127, and a file that is no program 126", async (t) => {
  const scene = await openScene(t);
  const notes = join(scene.folder, "notes.txt");
  writeFileSync(notes, "not a program");
  assert.equal(await scene.start([WRAPPER, "--", "no-such-adapter"]).exited, 127);
  assert.equal(await scene.start([WRAPPER, "--", notes]).exited, 126);
});

test("nothing starts under another parent than the expected one", async (t) => {
  const scene = await openScene(t);
  const { pid } = await scene.startBystander();
  const { output, exited } = scene.start([WRAPPER, `--parent-pid=${pid}`, "--", ...AGENT]);
  assert.equal(await exited, 125);
  assert.match(output.stderr, /nothing was started/);
});

test("without its addon, the wrapper says so and starts nothing", async (t) => {
  const scene = await openScene(t);
  const lonely = join(scene.folder, "acpx-wrapper.exe");
  copyFileSync(WRAPPER, lonely);
  const { output, exited } = scene.start([lonely, "--", ...AGENT]);
  assert.equal(await exited, 125);
  assert.match(output.stderr, /addon, which did not load .* Keep koffi\.node beside the wrapper/);
  assert.equal(output.stdout, "");
});
