import assert from "node:assert/strict";
import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { describe, test } from "node:test";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { getDefaultEnvironment } from "@modelcontextprotocol/sdk/client/stdio.js";
import { SupervisedStdioTransport } from "acpx-lifecycle/mcp";
import { build } from "esbuild";
import { execa } from "execa";
import { fixture, inPackage } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { UNIX } from "../support/systems.ts";
import { until } from "../support/wait.ts";

const serverOf = (scene) => [process.execPath, fixture("mcp-server.mjs"), ...scene.shape("daemon")];

async function prepare(t, commandOf, parameters, settings) {
  const scene = createScene(t);
  const supervisor = await scene.supervisor({ eofGraceMs: 200, ...settings });
  const [command, ...args] = commandOf(scene);
  const transport = new SupervisedStdioTransport({ supervisor, command, args, ...parameters });
  const client = new Client({ name: "test", version: "1.0.0" });
  const seen = [];
  client.onerror = (error) => seen.push(error);
  client.onclose = () => seen.push("closed");
  return { scene, supervisor, transport, client, seen };
}

describe("the MCP transport", { ...UNIX, concurrency: 2 }, () => {
  test("serves a real client, and its close leaves nothing", async (t) => {
    const { scene, transport, client, seen } = await prepare(t, serverOf);
    const bystander = await scene.bystander();
    await client.connect(transport);
    assert.equal((await client.callTool({ name: "leak" })).content[0].text, "leaked");
    await scene.grown();
    await client.close();

    assert.deepEqual([await scene.survivors(), seen, transport.pid], [[], ["closed"], null]);
    await bystander.assertUntouched();
  });

  test("gives the server only the SDK's safe variables, and those that it is given", async (t) => {
    const print = () => [process.execPath, "-e", "console.error(JSON.stringify(process.env))"];
    const { transport } = await prepare(t, print, { env: { GIVEN: "1" }, stderr: "pipe" });
    const output = text(transport.stderr);
    await transport.start();
    const theirs = Object.entries(JSON.parse(await output)).filter(
      ([name]) => !/^(OPENCLAW|ACPX|__CF)_/.test(name),
    );
    assert.deepEqual(Object.fromEntries(theirs), { ...getDefaultEnvironment(), GIVEN: "1" });
  });

  test("fails connect() with the status and stderr of a server that dies, whatever that left", async (t) => {
    const dying = () => ["sh", "-c", 'sleep 100 & echo "bad key $API_KEY" >&2; exit 3'];
    const parameters = { env: { API_KEY: "hunter2" }, stderr: "ignore" };
    const { transport, client, seen, supervisor } = await prepare(t, dying, parameters, {
      eofGraceMs: 600_000,
    });
    await assert.rejects(client.connect(transport), /exited with code 3.*\nbad key …$/);
    await until("onclose has fired", () => seen.includes("closed"));
    const [{ rootPid }] = await supervisor.listLeases();
    process.kill(rootPid);
  });

  test("fails a call whose server is killed, and closes once", async (t) => {
    const { transport, client, seen } = await prepare(t, serverOf);
    await client.connect(transport);
    process.kill(transport.pid, "SIGSTOP");
    const call = client.listTools();
    process.kill(transport.pid, "SIGKILL");
    await assert.rejects(call, { code: -32000, message: /killed by SIGKILL/ });
    await transport.close();
    assert.deepEqual(seen, ["closed"]);
  });

  test("fails connect() with the errno of a command that is missing", async (t) => {
    const { transport, client } = await prepare(t, () => ["no-such-server"]);
    await assert.rejects(client.connect(transport), { code: "ENOENT", message: /was not found/ });
  });

  test("reports a line that is no message, and reads on", async (t) => {
    const noisy = (scene) => ["sh", "-c", 'echo banner; exec "$@"', "sh", ...serverOf(scene)];
    const { transport, client, seen } = await prepare(t, noisy);
    await client.connect(transport);
    assert.deepEqual(
      seen.map(({ name }) => name),
      ["SyntaxError"],
    );
  });

  test("leaves nothing if it is closed while it starts", async (t) => {
    const { transport, supervisor } = await prepare(t, () => ["sleep", "100"]);
    await Promise.all([transport.start(), transport.close()]);
    assert.equal((await supervisor.listLeases())[0].state, "closed");
  });

  test("says what it needs if it has no supervisor", () => {
    assert.throws(() => new SupervisedStdioTransport({ command: "x" }), /createSupervisor/);
  });
});

/** A project that has this package and the SDK installed. */
function createProject(t) {
  const { folder: cwd } = createScene(t);
  mkdirSync(join(cwd, "node_modules"));
  symlinkSync(inPackage(""), join(cwd, "node_modules/acpx-lifecycle"));
  const sdk = "node_modules/@modelcontextprotocol";
  symlinkSync(inPackage(sdk), join(cwd, sdk));
  return cwd;
}

describe("a host that is bundled with esbuild", { ...UNIX, concurrency: 2 }, () => {
  async function bundleAndRun(t, entry, options) {
    const cwd = createProject(t);
    const contents = `import * as entry from "acpx-lifecycle${entry}";
      import { createSupervisor } from "acpx-lifecycle/leases";
      createSupervisor({ stateDir: "state" })
        .then((supervisor) => supervisor.spawn("true")).then((tree) => tree.ended)
        .then(({ cause }) => console.log(cause, Object.keys(entry).length > 0));`;
    const outfile = join(cwd, options.format === "esm" ? "host.mjs" : "host.cjs");
    const common = { bundle: true, platform: "node", logLevel: "silent", outfile };
    await build({ stdin: { contents, resolveDir: cwd }, ...common, ...options });
    return execa(process.execPath, [outfile], { cwd, reject: false });
  }

  for (const format of ["esm", "cjs"]) {
    test(`as ${format} works with this package marked external`, async (t) => {
      const { stdout, stderr } = await bundleAndRun(t, "/mcp", {
        format,
        external: ["acpx-lifecycle"],
      });
      assert.equal(stdout, "exited true", stderr);
    });

    for (const entry of ["", "/leases", "/mcp"]) {
      test(`as ${format}, with acpx-lifecycle${entry} inside, is told to do that`, async (t) => {
        const { stderr } = await bundleAndRun(t, entry, { format });
        assert.match(
          stderr,
          /^Error: acpx-lifecycle cannot run inside a bundle.*--external:acpx-lifecycle/m,
        );
      });
    }
  }
});
