// Run by run.ts, in the sandbox: the real npx, with a registry of two packages on loopback.
import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { execa } from "execa";
import { fixture } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { session } from "../support/sessions.ts";

const MANIFESTS = { agent: { bin: "main.mjs", dependencies: { slow: "1" } }, slow: {} };

/** The tarball of "slow" does not come until `isSlow` is false. */
async function startRegistry(scene) {
  const registry = { isSlow: true };
  const server = createServer(async ({ url }, response) => {
    const [, name, isTarball] = /^\/(\w*)(\.tgz)?/.exec(url);
    if (!MANIFESTS[name]) return response.writeHead(404).end();
    const manifest = { name, version: "1.0.0", ...MANIFESTS[name] };
    if (!isTarball) {
      const versions = {
        "1.0.0": { ...manifest, dist: { tarball: `${registry.url}/${name}.tgz` } },
      };
      return response.end(JSON.stringify({ name, "dist-tags": { latest: "1.0.0" }, versions }));
    }
    if (name === "slow" && registry.isSlow) return;
    const cwd = join(scene.folder, name);
    mkdirSync(join(cwd, "package"), { recursive: true });
    writeFileSync(join(cwd, "package/package.json"), JSON.stringify(manifest));
    writeFileSync(
      join(cwd, "package/main.mjs"),
      `#!/usr/bin/env node\nimport ${JSON.stringify(fixture("agent.mjs"))};`,
    );
    response.end(
      (await execa({ cwd, encoding: "buffer", stripFinalNewline: false })`tar cz package`).stdout,
    );
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  scene.defer(() => server.close().closeAllConnections());
  return Object.assign(registry, { url: `http://127.0.0.1:${server.address().port}` });
}

test("an npx that the start-up limit cuts off names the folder to remove, which mends it", async (t) => {
  const scene = createScene(t);
  const registry = await startRegistry(scene);
  const options = {
    agents: { mock: ["npx", "-y", "agent@1", scene.treeFolder] },
    agentProcessEnv: { HOME: scene.folder, npm_config_registry: registry.url },
  };
  const hasty = await scene.controller({ ...options, startupTimeoutMs: 20_000 });
  const { message } = await hasty.ensureSession(session()).catch((error) => error);
  const [, folder] = /half-written install\. Remove (\S+),/.exec(message) ?? assert.fail(message);
  assert.ok(folder.startsWith(join(scene.folder, ".npm/_npx/")));

  registry.isSlow = false;
  rmSync(folder, { recursive: true });
  await (await scene.controller(options)).ensureSession(session());
});
