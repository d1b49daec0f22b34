/** Hosts whose `process.execPath` is the host itself, and no Node. */
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, test } from "node:test";
import { readHistory } from "acpx-lifecycle";
import { execa } from "execa";
import { buildBinary, planForThisMachine } from "../../build/binary.ts";
import { installFromConda, prefixOf } from "../programs/conda.ts";
import { fixture, inPackage, WRAPPER } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { until } from "../support/wait.ts";

/** Each turns a script into a program, and resolves to its path. */
const COMPILERS = {
  async "a Node single executable"(script, folder) {
    await buildBinary(script, { ...planForThisMachine(), folder, addon: undefined });
    return join(folder, "acpx-wrapper");
  },
  async "a compiled Bun program"(script, folder) {
    const program = join(folder, "host");
    const flags = ["--compile", "--compile-autoload-package-json", "--outfile", program];
    await execa(await installFromConda("bun"), ["build", ...flags, script], {
      cwd: dirname(script),
    });
    return program;
  },
};

for (const [kind, compile] of Object.entries(COMPILERS)) {
  describe(`a host that is ${kind}`, () => {
    test("is never started again, and its tree ends with it", async (t) => {
      const { folder } = createScene(t);
      const [script, starts] = ["host.cjs", "starts"].map((name) => join(folder, name));
      const source = readFileSync(fixture("embedded-host.cjs"), "utf8");
      writeFileSync(script, source.replace('"STARTS"', JSON.stringify(starts)));
      const program = await compile(script, join(folder, "bin"));

      function run(scene, PATH, options) {
        writeFileSync(starts, "");
        const { stateDir } = scene;
        const [command, library] = [scene.shape("daemon"), inPackage("dist/leases/index.js")];
        const HOST_OPTIONS = JSON.stringify({
          command,
          library,
          stateDir,
          eofGraceMs: 0,
          ...options,
        });
        const env = { PATH, HOME: scene.folder, HOST_OPTIONS, ACPX_LIFECYCLE_CGROUPS: "off" };
        // conda-forge's Bun has its libraries beside it.
        env.LD_LIBRARY_PATH = join(prefixOf("bun"), "lib");
        return execa(program, { env, extendEnv: false });
      }

      for (const [name, PATH, options] of [
        ["on our binary", "/usr/bin:/bin"],
        [
          "on the PATH's Node, if wrapperPath is set",
          `${dirname(process.execPath)}:/usr/bin`,
          { wrapperPath: WRAPPER },
        ],
      ]) {
        await t.test(`by a reap ${name}`, async (t) => {
          const scene = createScene(t);
          const host = run(scene, PATH, options);
          await Promise.race([scene.grown(), host]);
          host.stdin.end("exit");
          await host;
          await until(
            "the lease is finished",
            async () => (await readHistory({ stateDir: scene.stateDir })).total,
          );
          assert.deepEqual(await scene.survivors(), []);
          assert.equal(readFileSync(starts, "utf8").split("\n").length, 2);
        });
      }

      await t.test("or it is told that it needs Node", async (t) => {
        const host = run(createScene(t), "/nowhere", { wrapperPath: WRAPPER });
        await assert.rejects(host, /needs Node, because wrapperPath is set.*on its PATH/);
      });
    });
  });
}
