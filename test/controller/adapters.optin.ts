/** Real vendors' adapters, with no credentials, no network and an empty HOME. */
import assert from "node:assert/strict";
import { existsSync, mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { before, describe, test } from "node:test";
import { execa } from "execa";
import { fixture, inPackage } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { LINUX, NEW_PID_NAMESPACE, unshare } from "../support/systems.ts";

const PACKAGES = [
  "@agentclientprotocol/claude-agent-acp",
  "@agentclientprotocol/codex-acp",
  "@google/gemini-cli",
];
const PREFIX = inPackage(".cache/adapters");
const bin = (name) => join(PREFIX, "node_modules/.bin", name);

async function openAndClose(t, command) {
  const scene = createScene(t);
  const [program, ...flags] = unshare("-n", ...NEW_PID_NAMESPACE);
  const options = scene.options({ graceMs: 1000, agents: { mock: command } });
  const env = {
    HOME: scene.folder,
    PATH: `${dirname(process.execPath)}:/usr/bin:/bin`,
    HOST_OPTIONS: JSON.stringify(options),
  };
  const host = ["sh", "-c", '"$@"; exit', "sh", process.execPath, fixture("open-and-close.mjs")];
  const result = JSON.parse(
    (await execa(program, [...flags, ...host], { env, extendEnv: false })).stdout,
  );
  t.diagnostic(JSON.stringify(result));

  assert.deepEqual(result.left, []);
  assert.ok(
    result.states.length > 0 &&
      result.states.every((state) => state === "closed" || state === "lost"),
  );
  return result;
}

describe("real adapters leave nothing", LINUX, () => {
  before(async () => {
    if (existsSync(bin("gemini"))) return;
    mkdirSync(PREFIX, { recursive: true });
    await execa("npm", ["install", "--prefix", PREFIX, "--ignore-scripts", ...PACKAGES]);
  });

  test("claude-agent-acp opens, with a grandchild, and closes", async (t) => {
    const { error, tree } = await openAndClose(t, [bin("claude-agent-acp")]);
    assert.equal(error, undefined);
    assert.ok(tree.length >= 3, tree.join());
  });

  test("codex-acp asks for authentication", async (t) => {
    assert.match(
      (await openAndClose(t, [bin("codex-acp")])).error,
      /codex-acp.*Authentication required/s,
    );
  });

  test("gemini asks for an API key", async (t) => {
    assert.match((await openAndClose(t, [bin("gemini"), "--acp"])).error, /gemini.*API key/s);
  });
});
