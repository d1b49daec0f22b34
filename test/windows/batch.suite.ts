import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { test } from "node:test";
import { wrapperBinaryPath as WRAPPER } from "acpx-lifecycle";
import { openGateway } from "./gateway.ts";
import { AGENT, assertAllDie, openScene } from "./scene.ts";

const IS_WINE = "WINEPREFIX" in process.env;
/** Wine's cmd.exe takes a percent sign for a variable if a colon or another one follows it. */
const ARGUMENTS = ["plain", "a&b", "two words", "x|y<z>", "C:\\a folder\\", "é", "", "100%"];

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
  const { controller, open } = await openGateway(scene, {
    agents: { fixture: ["gemini.cmd", "--acp"] },
    cwd,
  });
  await open();
  const [probe, session] = await controller.listLeases();
  assert.equal(probe.adapterPid, undefined);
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
  "with the wrapper alone, an argument that names a variable is not expanded",
  { skip: IS_WINE && "Wine's cmd.exe expands a batch file's arguments a second time" },
  async (t) => {
    const scene = await openScene(t, "alone");
    const args = ["%OS%", "%OS:n=x%"];
    scene.start([WRAPPER, "--", writeShim(scene, "agent"), ...args]);
    assert.deepEqual((await scene.meet("adapter")).args, args);
  },
);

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
