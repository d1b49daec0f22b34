import assert from "node:assert/strict";
import { test } from "node:test";
import { openGateway } from "./gateway.ts";
import { assertAllDie, assertAllLive, fixture, openScene } from "./scene.ts";

const [NODE, IDLER] = fixture("idler.mjs");

/** A session whose agent makes the terminal requests that the test dictates. */
async function openSession(t) {
  const scene = await openScene(t, "alone");
  const gateway = await openGateway(scene, { terminal: true, permissionMode: "approve-all" });
  const handle = await gateway.open();
  async function call(method, params) {
    const request = JSON.stringify({ method: `terminal/${method}`, ...params });
    return JSON.parse((await gateway.ask(handle, request)).reply);
  }
  const env = Object.entries(scene.env).map(([name, value]) => ({ name, value }));
  const create = (params) => call("create", { env, ...params });
  return { scene, gateway, handle, call, create };
}

test("a terminal gives a program's output and status, and a script's", async (t) => {
  const { call, create } = await openSession(t);
  const script = "console.log(process.argv[1]); process.exitCode = 3";
  for (const { request, output, exitCode } of [
    {
      request: { command: NODE, args: ["-e", script, 'a "b"&é'] },
      output: 'a "b"&é\n',
      exitCode: 3,
    },
    { request: { command: 'echo "a b"&& exit 5' }, output: '"a b"\r\n', exitCode: 5 },
  ]) {
    const terminal = await create(request);
    assert.deepEqual(await call("wait_for_exit", terminal), { exitCode, signal: null });
    assert.equal((await call("output", terminal)).output, output);
  }
  assert.match(JSON.stringify(await create({ command: "no-such", args: [] })), /was not found/);
});

test("a background job outlives its command, until the terminal is released", async (t) => {
  const { scene, call, create } = await openSession(t);
  const terminal = await create({ command: `start "" /b "${NODE}" "${IDLER}" server` });
  const server = await scene.meet("server");
  assert.equal((await call("wait_for_exit", terminal)).exitCode, 0);
  await scene.startBystander();
  await assertAllLive([server]);
  await call("release", terminal);
  await assertAllDie([server]);
});

test("a kill ends one terminal, and a close ends the rest", async (t) => {
  const { scene, gateway, handle, call, create } = await openSession(t);
  const bystander = await scene.startBystander();
  const terminal = await create({ command: NODE, args: [IDLER, "first"] });
  await create({ command: `"${NODE}" "${IDLER}" second` });
  const [first, second] = [await scene.meet("first"), await scene.meet("second")];
  const roles = (await gateway.controller.listLeases()).map(({ role }) => role);
  assert.deepEqual(roles, [undefined, "terminal", "terminal"]);

  await call("kill", terminal);
  await assertAllDie([first]);
  assert.notEqual((await call("wait_for_exit", terminal)).exitCode, 0);
  await assertAllLive([second]);

  await gateway.controller.closeSession({ handle });
  await assertAllDie([second]);
  await assertAllLive([bystander]);
  assert.deepEqual(await gateway.states(), ["closed", "closed", "closed"]);
});
