import assert from "node:assert/strict";
import { existsSync, globSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { execa } from "execa";
import { inPackage } from "./support/paths.ts";
import { createScene } from "./support/scene.ts";
import { LINUX, UNIX } from "./support/systems.ts";
import { isRunning } from "./support/witness.ts";

const README = readFileSync(inPackage("README.md"), "utf8");
const EXAMPLE_AGENT = "node node_modules/acpx-lifecycle/dist/cli/example-agent.js --daemon";

/** A project that has this package installed. */
function createProject(t) {
  const { folder } = createScene(t);
  mkdirSync(join(folder, "node_modules"));
  symlinkSync(inPackage(""), join(folder, "node_modules", "acpx-lifecycle"));
  return folder;
}

const helperOf = (output) => Number(/helper, pid (\d+)/.exec(output)[1]);

test("the README's library example runs as it stands", UNIX, async (t) => {
  const cwd = createProject(t);
  writeFileSync(join(cwd, "example.mjs"), /```js\n(.*?)```/s.exec(README)[1]);

  const { stdout } = await execa(process.execPath, ["example.mjs"], { cwd });
  assert.match(stdout, /^You said "Hello!".*\nStopped 3 processes\.$/);
  assert.equal(await isRunning(helperOf(stdout)), false);
});

test("the README's line for the acpx CLI ends an agent's daemon", LINUX, async (t) => {
  const cwd = createProject(t);
  const line = /^acpx --agent .*/m.exec(README)[0].replace("my-agent --acp", EXAMPLE_AGENT);
  const env = { HOME: cwd, PATH: `${inPackage("dist/bin")}:${process.env.PATH}` };

  const { stdout } = await execa("sh", ["-c", line], { cwd, env, stdin: "ignore" });
  assert.equal(await isRunning(helperOf(stdout)), false);
});

test("every link in the manual leads to a page, and to a heading on it", () => {
  const anchorsOf = (page) =>
    Array.from(readFileSync(page, "utf8").matchAll(/^#+ (.*)/gm), ([, heading]) =>
      heading
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
  const links = globSync(inPackage("{.,docs}/*.md")).flatMap((page) =>
    Array.from(
      readFileSync(page, "utf8").matchAll(/\]\((?!https:)([^#)]*)#?([^)]*)\)/g),
      ([, file, anchor]) => ({
        target: file ? join(dirname(page), file) : page,
        anchor,
      }),
    ),
  );
  assert.ok(links.length > 50);
  const isBroken = ({ target, anchor }) =>
    !existsSync(target) || (anchor && !anchorsOf(target).includes(anchor));
  assert.deepEqual(links.filter(isBroken), []);
});
