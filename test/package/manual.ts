/** Runs the manual's examples as they stand, in projects that have installed the tarball. */
import assert from "node:assert/strict";
import { cpSync, existsSync, globSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { test } from "node:test";
import { execa } from "execa";
import { fixture, inPackage } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { devServer } from "../support/server.ts";
import { runPrompt, say, session } from "../support/sessions.ts";
import { until } from "../support/wait.ts";
import { install, SUPPORTED_NODE } from "./project.ts";

function blocksOf(language, pages = "{README,docs/*}.md") {
  const fence = new RegExp(`^\`\`\`${language}\\n(.*?)^\`\`\``, "gms");
  return globSync(inPackage(pages))
    .sort()
    .flatMap((page) =>
      Array.from(readFileSync(page, "utf8").matchAll(fence), ([, block]) => block),
    );
}

/** What a program's comments say that it prints, such as `console.log(cause); // timeout`. */
const promisedBy = (program) =>
  Array.from(program.matchAll(/console\.log\(.*\); \/\/ (\w+)$/gm), ([, word]) => word);
const isForVersion2 = (program) => program.includes("@modelcontextprotocol/client");

function shellIn({ cwd }) {
  const PATH = join(cwd, "node_modules/.bin") + delimiter + SUPPORTED_NODE.PATH;
  const env = { PATH, HOME: cwd, XDG_STATE_HOME: "", OPENCLAW_STATE_DIR: undefined };
  return (script) => execa("sh", ["-ec", script], { cwd, env, reject: false, all: true });
}

export function checkManual(tarballOf) {
  const withSdk = (t, ...packages) => install(t, [tarballOf(), "--ignore-scripts", ...packages]);

  for (const { sdk, server, isMine, absent } of [
    {
      sdk: ["sdk@1"],
      server: "mcp-server.mjs",
      isMine: (program) => !isForVersion2(program),
      absent: "client",
    },
    {
      sdk: ["client@2", "server@2"],
      server: "mcp-modern.mjs",
      isMine: isForVersion2,
      absent: "sdk",
    },
  ]) {
    test(`each program runs, beside only the MCP ${sdk[0]}`, async (t) => {
      const { cwd } = await withSdk(t, ...sdk.map((name) => `@modelcontextprotocol/${name}`));
      assert.equal(existsSync(join(cwd, "node_modules/@modelcontextprotocol", absent)), false);
      cpSync(fixture(server), join(cwd, "server.js"));
      const programs = blocksOf("js").filter(isMine);
      assert.ok(programs.length > 0);
      for (const program of programs) {
        writeFileSync(join(cwd, "example.js"), program);
        const { stdout } = await execa(process.execPath, ["example.js"], {
          cwd,
          env: SUPPORTED_NODE,
          timeout: 120_000,
        });
        if (program.includes("listTools")) assert.match(stdout, /name: '(leak|who)'/);
        for (const word of promisedBy(program))
          assert.ok(stdout.split("\n").includes(word), stdout);
      }
    });
  }

  test("the commands for exec, and an operator's, do what the manual shows", async (t) => {
    const project = await withSdk(t);
    const sh = shellIn(project);
    const outputs = [];
    for (const script of blocksOf("sh", "docs/exec.md")) outputs.push(await sh(script));
    assert.deepEqual(
      outputs.map(({ exitCode }) => exitCode),
      [0, 0],
    );
    assert.match(outputs[0].stdout, /demo.*stopped with it: sleep/s);

    const scene = createScene(t);
    const stateDir = join(project.cwd, ".openclaw/acpx");
    mkdirSync(stateDir, { recursive: true });
    const controller = await scene.controller({ stateDir });
    const open = (id, label) =>
      controller.ensureSession(session(`agent:example:acp:${id}`, { label }));
    const [fix, docs, server] = [
      await open("7c1e", "api-fix"),
      await open("90af", "api-docs"),
      devServer(scene),
    ];
    await say(controller.runtime, fix, runPrompt(server.command));
    await say(
      controller.runtime,
      docs,
      runPrompt([
        "env",
        "ACPX_LIFECYCLE_KEEP=1",
        "perl",
        fixture("eater.pl"),
        scene.treeFolder,
        "0",
      ]),
    );
    await until("its daemon runs", () => globSync(join(scene.treeFolder, "hog.*")).length > 0);

    for (const block of blocksOf("console", "docs/operating.md")) {
      const [typed, shown] = block
        .replace("$ openclaw ", "")
        .replaceAll("3000", await server.port())
        .split("\n");
      if (typed.endsWith("ps api-docs")) await controller.closeSession({ handle: docs });
      const { exitCode, all } = await sh(typed);
      const isRefusal = shown.startsWith("acpx-lifecycle:");
      assert.equal(exitCode, isRefusal ? 1 : 0, `${typed}\n${all}`);
      assert.ok(all.includes(isRefusal ? shown : /agent:\S+/.exec(shown)[0]), `${typed}\n${all}`);
    }
  });
}
