/** The first release, run from this repository's history, and what it leaves for today's code. */
import assert from "node:assert/strict";
import { mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { after, before, describe, test } from "node:test";
import { pathToFileURL } from "node:url";
import * as current from "acpx-lifecycle";
import { execa, execaSync } from "execa";
import { killBoth } from "../support/host.ts";
import { inPackage } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import {
  runPrompt,
  say,
  session,
  startTurn,
  statesOf,
  terminalPrompt,
} from "../support/sessions.ts";
import { UNIX } from "../support/systems.ts";

const RELEASE = "7c1b34f";
const inRepository = { cwd: inPackage(""), reject: false };
const lacksHistory = execaSync("git", ["cat-file", "-e", RELEASE], inRepository).failed;

describe(
  "the first release",
  { skip: UNIX.skip || (lacksHistory && "needs the git history"), concurrency: 2 },
  () => {
    let folder, wrapperPath, entry;
    before(async () => {
      folder = mkdtempSync(join(tmpdir(), "first-release-"));
      await execa("git", ["archive", RELEASE], { cwd: inPackage("") }).pipe("tar", [
        "-x",
        "-C",
        folder,
      ]);
      symlinkSync(inPackage("node_modules"), join(folder, "node_modules"));
      const build = 'await (await import("./build/bundle.ts")).bundleWrapper()';
      await execa(process.execPath, ["-e", build], { cwd: folder });
      wrapperPath = join(folder, "dist/wrapper/acpx-wrapper.cjs");
      symlinkSync(inPackage("dist/bin/koffi.node"), join(folder, "dist/wrapper/koffi.node"));
      entry = pathToFileURL(join(folder, "controller/index.ts")).href;
    });
    after(() => rmSync(folder, { recursive: true }));

    test("has no export or member that is gone", async (t) => {
      const scene = createScene(t);
      const old = await import(entry);
      const [was, is] = [
        await old.createLifecycleController(scene.options()),
        await scene.controller(),
      ];
      scene.defer(() => was.shutdown());
      for (const [before, now] of [
        [old, current],
        [was, is],
        [was.runtime, is.runtime],
        [was.containment, is.containment],
      ]) {
        assert.deepEqual(
          Object.keys(before).filter((name) => !(name in now)),
          [],
        );
      }
    });

    for (const { name, orphan } of [
      {
        name: "whose wrapper is stopped",
        orphan: (host, { rootPid }) => (process.kill(rootPid, "SIGSTOP"), host.kill()),
      },
      { name: "whose wrapper is dead", orphan: killBoth },
    ]) {
      test(`leaves state that opens whole, and an orphan ${name} that is reaped`, async (t) => {
        const scene = createScene(t);
        const options = { agents: { mock: scene.agent("--ignore-eof") }, eofGraceMs: 0 };
        const host = await scene.host(options, { env: { HOST_ENTRY: entry } });
        await host.call("closeSession", {
          handle: await host.call("ensureSession", session("closed")),
        });
        const handle = await host.call("ensureSession", session("open", { spawnedBy: "parent" }));
        await host.call("say", handle, "a");
        await host.call("say", handle, runPrompt(scene.shape("daemon")));
        await scene.grown();
        const [leases, rows] = [await host.call("listLeases"), await host.call("listSessions")];
        await orphan(host, leases[1]);
        const bystander = await scene.bystander();

        const controller = await scene.controller(options);
        assert.deepEqual(await controller.listLeases(), leases);
        assert.partialDeepStrictEqual(await controller.listSessions(), rows);
        const { trees } = await controller.reapStartupOrphans();

        assert.deepEqual(
          trees.map(({ outcome, ending }) => [outcome, ending.cause]),
          [["stopped", "host-died"]],
        );
        assert.deepEqual(await scene.survivors(), []);
        assert.equal(await say(controller.runtime, handle, "b"), "a;b;");
        assert.deepEqual(
          scene.events.filter(({ type }) => type === "problem"),
          [],
        );
        await bystander.assertUntouched();
      });
    }

    test("has a wrapper that wrapperPath may still name", async (t) => {
      const scene = createScene(t);
      const controller = await scene.controller({
        wrapperPath,
        terminal: true,
        permissionMode: "approve-all",
      });
      const handle = await controller.ensureSession(session());
      await say(controller.runtime, handle, terminalPrompt(scene.shape("own-session")));
      await scene.grown();
      assert.match(
        (await startTurn(controller.runtime, handle, "exit 7").result).error.message,
        /exited with code 7/,
      );
      assert.deepEqual(await scene.survivors(), []);
      assert.deepEqual(statesOf(await controller.listLeases()), ["lost", "closed"]);

      const tree = await (
        await scene.supervisor({ wrapperPath })
      ).spawn("sh", ["-c", "printf hi; exit 3"]);
      assert.deepEqual(
        [await text(tree.stdout), await tree.ended],
        ["hi", { cause: "exited", exitCode: 3 }],
      );
    });
  },
);
