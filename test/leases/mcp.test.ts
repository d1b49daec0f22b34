import assert from "node:assert/strict";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { execa } from "execa";
import { fixture, inPackage } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { UNIX } from "../support/systems.ts";

test("a real MCP client uses a real server, whose daemon ends with it", UNIX, async (t) => {
  const scene = createScene(t);
  const [supervisor, bystander] = [await scene.supervisor(), await scene.bystander()];
  const tree = await supervisor.spawn(process.execPath, [
    fixture("mcp-server.mjs"),
    ...scene.shape("daemon"),
  ]);
  const client = new Client({ name: "test", version: "1.0.0" });
  const errors = [];
  client.onerror = (error) => errors.push(error);
  await client.connect(new StdioServerTransport(tree.stdout, tree.stdin));

  assert.equal((await client.callTool({ name: "leak" })).content[0].text, "leaked");
  const daemon = await scene.grown();
  await client.close();
  const { trees } = await tree.stop();

  assert.ok(trees[0].stopped.some(({ pid }) => pid === daemon));
  assert.deepEqual([await scene.survivors(), errors], [[], []]);
  await bystander.assertUntouched();
});

test("the manual's MCP example runs as it stands", UNIX, async (t) => {
  const { folder: cwd } = createScene(t);
  mkdirSync(join(cwd, "node_modules"));
  symlinkSync(inPackage(""), join(cwd, "node_modules/acpx-lifecycle"));
  const sdk = "node_modules/@modelcontextprotocol";
  symlinkSync(inPackage(sdk), join(cwd, sdk));
  symlinkSync(fixture("mcp-server.mjs"), join(cwd, "server.js"));
  const manual = readFileSync(inPackage("docs/supervisor.md"), "utf8");
  writeFileSync(join(cwd, "example.mjs"), /```js\n(.*?)```/s.exec(manual)[1]);

  assert.match((await execa(process.execPath, ["example.mjs"], { cwd })).stdout, /leak/);
});
