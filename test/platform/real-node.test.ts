import assert from "node:assert/strict";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { execa } from "execa";
import { inPackage } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { UNIX } from "../support/systems.ts";

// Electron comes only as a download, so what it says of itself is scripted.
test("under Electron, Node is the one on the PATH, and never the host", UNIX, async (t) => {
  const { folder } = createScene(t);
  symlinkSync(process.execPath, join(folder, "node"));
  const script = `process.versions.electron = "40.0.0";
    console.log(require(${JSON.stringify(inPackage("platform/real-node.ts"))}).findNode())`;
  const find = async (PATH) =>
    (await execa(process.execPath, ["-e", script], { cwd: folder, env: { PATH } })).stdout;
  assert.equal(await find(`/nowhere:${folder}`), join(folder, "node"));
  assert.equal(await find(".:/nowhere"), "undefined");
});
