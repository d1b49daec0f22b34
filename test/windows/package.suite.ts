import assert from "node:assert/strict";
import { cpSync, mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { openGateway } from "./gateway.ts";
import { assertAllDie, openScene } from "./scene.ts";

test("a package with no binary for Windows runs its wrapper on the host's Node", async (t) => {
  const scene = await openScene(t);
  mkdirSync(".cache", { recursive: true });
  const copy = mkdtempSync(join(".cache", "no-binary-"));
  t.after(() => rmSync(copy, { recursive: true }));
  const filter = (path) => path !== join("dist", "bin");
  for (const part of ["package.json", "dist"]) {
    cpSync(part, join(copy, part), { recursive: true, filter });
  }
  const library = await import(pathToFileURL(join(copy, "dist/controller/index.js")));
  const { controller, open, states } = await openGateway(
    scene,
    {},
    library.createLifecycleController,
  );
  assert.match(controller.containment.wrapperPath, /\.cjs$/);

  const handle = await open();
  const tree = await scene.meetTree();
  const { reason } = await controller.verifyOwnedTree((await controller.listLeases())[0]);
  assert.equal(reason, "its wrapper is still running");
  await controller.closeSession({ handle });
  await assertAllDie(tree);
  assert.deepEqual(await states(), ["closed"]);
});

for (const command of ["run", "doctor"]) {
  test(`the "${command}" command succeeds`, async (t) => {
    const scene = await openScene(t);
    const cli = [process.execPath, "dist/cli/main.js", command, "--state-dir", scene.folder];
    const { output, exited } = scene.start(cli, { stdio: ["ignore", "pipe", "pipe"] });
    assert.equal(await exited, 0, output.stdout + output.stderr);
  });
}
