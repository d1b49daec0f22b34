import assert from "node:assert/strict";
import { test } from "node:test";
import { wrapperScriptPath } from "acpx-lifecycle";
import { execa } from "execa";
import { CLI } from "../support/paths.ts";

const COMMANDS = {
  "acpx-lifecycle": [CLI, "--version"],
  "acpx-wrapper": [wrapperScriptPath, "--", process.execPath, "--version"],
};

for (const [name, args] of Object.entries(COMMANDS)) {
  const runAs = (version) => {
    const claim = `Object.defineProperty(process.versions, "node", { value: "${version}" })`;
    const preload = `--import=data:text/javascript,${encodeURIComponent(claim)}`;
    return execa(process.execPath, [preload, ...args], { reject: false });
  };

  test(`${name} tells an old Node which one it needs`, async () => {
    for (const version of ["20.20.2", "22.12.0"]) {
      const { failed, stderr } = await runAs(version);
      assert.ok(failed);
      assert.equal(stderr, `${name}: this is Node ${version}. Run it on Node 22.13 or later.`);
    }
    assert.equal((await runAs("22.13.0")).exitCode, 0);
  });
}
