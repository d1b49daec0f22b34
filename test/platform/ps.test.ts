import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { hashCommand, matchesHash } from "../../leases/store/lease.ts";
import { createPortablePlatform } from "../../platform/portable/index.ts";
import { environmentBeside, parsePs } from "../../platform/portable/ps-format.ts";
import { variableOf } from "../../platform/table.ts";
import { findKept } from "../../wrapper/keep/index.ts";
import { fixture } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { UNIX } from "../support/systems.ts";

describe("parsing ps", () => {
  for (const { name, line, row } of [
    {
      name: "macOS: launchd, with a padded day and a padded date column",
      line: "    1     0     1 Ss   Mon Mar  2 08:15:07 2026     /sbin/launchd",
      row: {
        pid: 1,
        parentPid: 0,
        groupId: 1,
        state: "Ss",
        birth: "1772439307",
        text: "/sbin/launchd",
      },
    },
    {
      name: "macOS: a path with spaces and brackets",
      line: "98765   501 98765 S+   Fri Dec 25 23:59:59 2026     /Applications/My App.app/Contents/MacOS/Helper (GPU)",
      row: {
        pid: 98765,
        parentPid: 501,
        groupId: 98765,
        state: "S+",
        birth: "1798243199",
        text: "/Applications/My App.app/Contents/MacOS/Helper (GPU)",
      },
    },
    {
      name: "macOS: a zombie",
      line: "  812   640   640 Z    Mon Mar  2 08:15:07 2026     <defunct>",
      row: {
        pid: 812,
        parentPid: 640,
        groupId: 640,
        state: "Z",
        birth: "1772439307",
        text: "<defunct>",
      },
    },
    {
      name: "macOS: no text",
      line: "  813     1   813 ?E   Mon Mar  2 08:15:07 2026     ",
      row: { pid: 813, parentPid: 1, groupId: 813, state: "?E", birth: "1772439307", text: "" },
    },
    {
      name: "Linux: a name that imitates a row",
      line: "4194303    7 4194303 Tl   Mon Mar  2 08:15:07 2026 1 0 1 S Mon Mar",
      row: {
        pid: 4194303,
        parentPid: 7,
        groupId: 4194303,
        state: "Tl",
        birth: "1772439307",
        text: "1 0 1 S Mon Mar",
      },
    },
  ]) {
    test(name, () => assert.deepEqual(parsePs(`${line}\n`), [row]));
  }

  test("a cut or foreign line fails the whole listing, and is not quoted", () => {
    assert.throws(
      () => parsePs("    1     0     1 Ss   Mon Mar  2 08:15:07 2026 /sbin/lau"),
      /cut short/,
    );
    assert.throws(
      () => parsePs("    1     0     1 Ss   lun.  2 mars 08:15:07 2026 secret\n"),
      /^Error: line 1 from ps is not a process$/,
    );
  });

  test("a command matches its hash however ps shows its unusual characters, and no other does", () => {
    const commandHash = hashCommand(["sh", "-c", "a\n\tb\x01"]);
    for (const shown of ["sh -c a ?b?", String.raw`sh -c a\012\011b^A`, "sh -c a\n\tb\x01"]) {
      assert.ok(matchesHash(shown.split(" "), commandHash), shown);
    }
    assert.equal(matchesHash(["sh", "-c", "a", "?c?"], commandHash), false);
  });

  test("an argument cannot pass for a variable", () => {
    assert.deepEqual(environmentBeside("sleep LEASE=x", "sleep LEASE=x HOME=/h"), ["HOME=/h"]);
    assert.deepEqual(environmentBeside("sleep LEASE=x", "HOME=/h sleep LEASE=x"), ["HOME=/h"]);
    assert.equal(environmentBeside("/bin/sleep LEASE=x", "/bin/sleep LEASE=x"), undefined);
  });
});

describe("the portable back end", UNIX, () => {
  test("reads a real process, and signals it only under its own birth", async (t) => {
    const platform = createPortablePlatform();
    const child = spawn(process.execPath, ["-e", "setTimeout(() => {}, 60000)", "FAKE=1"], {
      env: { REAL: "1" },
    });
    t.after(() => child.kill("SIGKILL"));
    const entry = (await platform.list({ detailsSince: "0" })).at(child.pid);

    assert.equal(entry.parentPid, process.pid);
    assert.deepEqual([variableOf(entry, "REAL"), variableOf(entry, "FAKE")], ["1", undefined]);
    assert.equal(await platform.deliver({ pid: child.pid, birth: "1" }, "SIGKILL"), "gone");
    const exit = once(child, "exit");
    assert.equal(await platform.deliver(entry, "SIGTERM"), "sent");
    assert.deepEqual(await exit, [null, "SIGTERM"]);
    assert.equal(await platform.find(child.pid), undefined);
  });

  for (const { name, script, error } of [
    { name: "fails", script: '/bin/ps "$@"; exit 1', error: /failed with 1/ },
    { name: "hangs", script: "exec /bin/sleep 30", error: /gave no answer/ },
    {
      name: "stops at the end of a line",
      script: '/bin/ps "$@" | /usr/bin/head -n 1',
      error: /cut short/,
    },
    {
      name: "stops inside a line",
      script: '/bin/ps "$@" | /usr/bin/head -c 60',
      error: /cut short/,
    },
  ]) {
    test(`gives no listing if ps ${name}`, async (t) => {
      const ps = join(createScene(t).folder, "ps");
      writeFileSync(ps, `#!/bin/sh\n${script}\n`, { mode: 0o755 });
      const timeoutMs = name === "hangs" ? 100 : 30_000;
      await assert.rejects(createPortablePlatform({ ps, timeoutMs }).list(), error);
    });
  }
});

for (const { system, placeholder } of [
  { system: "macOS", placeholder: "(acpx-wrapper)" },
  { system: "FreeBSD", placeholder: "[acpx-wrapper]" },
]) {
  describe(`the portable back end, on an imitation of ${system}'s ps`, UNIX, () => {
    /** Lists this process, and one more with these traits. */
    async function see(t, traits) {
      const { folder } = createScene(t);
      const [ps, rows] = [join(folder, "ps"), join(folder, "rows.json")];
      const pid = process.pid + 1_000_000;
      writeFileSync(rows, JSON.stringify({ system, rows: [{ pid, ...traits }] }));
      const script = `exec "${process.execPath}" "${fixture("other-ps.mjs")}" "${rows}" "$@"`;
      writeFileSync(ps, `#!/bin/sh\n${script}\n`, { mode: 0o755 });
      const platform = createPortablePlatform({ ps, timeoutMs: 30_000 });
      const table = await platform.list({ detailsSince: "0" });
      const entry = table.at(pid);
      const isKept = (...keep) => findKept(table, [entry], { adapterSession: 2, keep }).size === 1;
      return { platform, entry, isKept };
    }

    test("reads the columns, the environment and the usage", async (t) => {
      const { platform, entry } = await see(t, { name: "sh", args: "sh FAKE=1", env: "REAL=1" });
      assert.deepEqual(entry.details, { argv: ["sh", "FAKE=1"], environment: ["REAL=1"] });
      assert.equal((await platform.find(entry.pid)).birth, "1772439307");
      const usage = { residentBytes: 2048, memoryBytes: 2048, cpuMs: 61_500 };
      assert.deepEqual(await platform.usage([entry]), new Map([[entry.pid, usage]]));
    });

    test("a first argument does not pass for the executable", async (t) => {
      const { entry, isKept } = await see(t, { name: "perl", args: "/usr/bin/tmux" });
      assert.deepEqual([entry.name, entry.details.executable], ["perl", undefined]);
      assert.equal(isKept(), false);
    });

    test("a kept daemon is known by its executable, whatever its title", async (t) => {
      const { isKept } = await see(t, { name: "postgres", args: "db writer" });
      assert.equal(isKept("postgres"), true);
    });

    test("and though ps cuts its name", async (t) => {
      const traits = { name: "my-very-long-dae", args: "/opt/my-very-long-daemon --quiet" };
      assert.equal((await see(t, traits)).isKept("my-very-long-daemon"), true);
    });

    test("a process that ends meanwhile keeps its name, and has no command", async (t) => {
      const { entry } = await see(t, { name: "acpx-wrapper", args: placeholder });
      assert.deepEqual([entry.name, entry.exiting, entry.details], ["acpx-wrapper", true, {}]);
    });

    test("a process can also say by its state that it is ending", async (t) => {
      const { entry } = await see(t, { name: "sh", args: "sh", stat: "REs" });
      assert.equal(entry.exiting, true);
    });
  });
}
