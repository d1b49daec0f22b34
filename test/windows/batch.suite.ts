import assert from "node:assert/strict";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { test } from "node:test";
import { wrapperBinaryPath as WRAPPER } from "acpx-lifecycle";
import { hashCommand } from "../../dist/leases/store/lease.js";
import { openGateway } from "./gateway.ts";
import { AGENT, assertAllDie, openScene } from "./scene.ts";

const IS_WINE = "WINEPREFIX" in process.env;
const ARGUMENTS = ["plain", "a&b", "two words", "x|y<z>", "C:\\a folder\\", "é", ""];
const PERCENT_SIGNS = ["100%", "%OS%", "%OS:n=x%"];

/** Like the shims that npm installs, in a folder with a space. */
function writeShim(scene, name) {
  const shim = join(scene.folder, "my tools", `${name}.cmd`);
  mkdirSync(dirname(shim));
  writeFileSync(shim, `@"${AGENT.join('" "')}" %*\r\n`);
  writeFileSync(join(dirname(shim), name), "#!/bin/sh\n");
  return shim;
}

const SPELLINGS = [
  { by: "its name", spell: basename },
  {
    by: "its full path",
    spell: (shim) => shim,
    skip: IS_WINE && "ACPX escapes the path's space with a caret, which Wine's cmd.exe ignores",
  },
];

for (const { by, spell, skip } of SPELLINGS) {
  test(
    `under the controller, a .cmd given by ${by} starts unchanged, with no window`,
    { skip },
    async (t) => {
      const scene = await openScene(t);
      const shim = writeShim(scene, "agent");
      const agents = { fixture: [spell(shim), ...ARGUMENTS] };
      const { controller, open, ask } = await openGateway(scene, { agents, cwd: dirname(shim) });
      const handle = await open();
      const tree = await scene.meetTree();
      assert.deepEqual(tree[0].args, ARGUMENTS);
      assert.equal(tree[0].hasWindow, false);
      assert.equal((await ask(handle, "hello")).reply, "echo: hello");
      await controller.closeSession({ handle });
      await assertAllDie(tree);
    },
  );
}

test("ACPX's probe of a .cmd adapter gets no handshake", async (t) => {
  const scene = await openScene(t, "alone");
  const cwd = dirname(writeShim(scene, "gemini"));
  const launches = [];
  const { controller, open } = await openGateway(scene, {
    agents: { fixture: ["gemini.cmd", "--acp"] },
    processLifecycle: { onBeforeSpawn: (launch) => void launches.push(launch) },
    cwd,
  });
  await open();
  const [probe, session] = await controller.listLeases();
  const [{ command, args }] = launches;
  const flags = ["--grace-ms=1000", `--parent-pid=${process.pid}`, "--no-handshake", "--"];
  assert.equal(probe.commandHash, hashCommand([probe.wrapperPath, ...flags, command, ...args]));
  assert.ok(probe.rootPid && session.adapterPid);
});

test("with the wrapper alone, a .cmd is found by name and starts unchanged, with no window", async (t) => {
  const scene = await openScene(t);
  const env = { PATH: `${dirname(writeShim(scene, "agent"))};${process.env.PATH}` };
  const args = [...ARGUMENTS, 'say "a&b"', "a^b!"];
  const { child } = scene.start([WRAPPER, "--", "agent", ...args], { env, detached: true });
  const tree = await scene.meetTree();
  assert.deepEqual(tree[0].args, args);
  assert.equal(tree[0].hasWindow, false);
  child.kill();
  await assertAllDie(tree);
});

test(
  "percent signs reach a .cmd adapter unexpanded",
  { skip: IS_WINE && "Wine's cmd.exe expands a batch file's arguments a second time" },
  async (t) => {
    const scene = await openScene(t, "alone");
    const shim = writeShim(scene, "agent");
    scene.start([WRAPPER, "--", shim, ...PERCENT_SIGNS]);
    assert.deepEqual((await scene.meet("adapter")).args, PERCENT_SIGNS);

    // ACPX does not escape the colon, so a substitution is beyond it.
    const args = PERCENT_SIGNS.slice(0, 2);
    await (await openGateway(scene, { agents: { fixture: [shim, ...args] } })).open();
    assert.deepEqual((await scene.meet("adapter")).args, args);
  },
);

test("the line that ACPX escaped reaches cmd.exe character for character", async (t) => {
  const scene = await openScene(t);
  const recorder = import.meta.resolve("./fixtures/recorder.mjs");
  let escaped;
  const { open } = await openGateway(scene, {
    cwd: scene.folder,
    agents: { fixture: [writeShim(scene, "agent"), ...ARGUMENTS, ...PERCENT_SIGNS, 'say "hi"'] },
    agentProcessEnv: { ComSpec: process.execPath, NODE_OPTIONS: `--import=${recorder}` },
    processLifecycle: { onBeforeSpawn: ({ args }) => void (escaped = args.join(" ")) },
  });
  await assert.rejects(open());
  assert.match(escaped, /^\/d \/s \/c ".*my\^ tools.*a\^&b.*100\^%/);
  assert.equal(
    readFileSync(join(scene.folder, "line.txt"), "utf8").slice(-escaped.length),
    escaped,
  );
});

test("twin: without the wrapper, the same .cmd opens a window", async (t) => {
  const scene = await openScene(t, "alone");
  const line = `""${writeShim(scene, "agent")}""`;
  scene.start([process.env.ComSpec, "/d", "/s", "/c", line], {
    detached: true,
    windowsVerbatimArguments: true,
  });
  assert.equal((await scene.meet("adapter")).hasWindow, true);
});

test("a line break, which cmd.exe would cut the line at, is refused", async (t) => {
  const scene = await openScene(t);
  const { output, exited } = scene.start([WRAPPER, "--", writeShim(scene, "agent"), "a\nb"]);
  assert.equal(await exited, 126);
  assert.match(output.stderr, /line break/);
});
