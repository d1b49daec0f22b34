import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { describe, test } from "node:test";
import { execa } from "execa";
import { createLinuxPlatform } from "../../platform/linux/index.ts";
import { fixture, WRAPPER } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { LINUX, NEW_PID_NAMESPACE, unshare } from "../support/systems.ts";
import { until } from "../support/wait.ts";

function perl(t, script) {
  const child = spawn("perl", ["-e", script], { stdio: ["ignore", "pipe", "inherit"] });
  t.after(() => child.kill("SIGKILL"));
  return child;
}
const stateOf = (pid) => readFileSync(`/proc/${pid}/stat`, "utf8").split(") ").at(-1)[0];

describe("the Linux back end", LINUX, () => {
  test("reads a name that imitates the fields after it", async (t) => {
    const { pid } = perl(t, '$0 = "x) Z 1 1 1\\n("; sleep 60');
    const platform = createLinuxPlatform();
    await until("it is renamed", async () => (await platform.find(pid)).name === "x) Z 1 1 1\n(");
    assert.equal((await platform.find(pid)).parentPid, process.pid);
  });

  test("counts a zombie as gone", async (t) => {
    const parent = perl(t, "$| = 1; my $child = fork or exit; print $child; sleep 60");
    const pid = Number(await new Promise((resolve) => parent.stdout.once("data", resolve)));
    await until("it is a zombie", () => stateOf(pid) === "Z");
    const platform = createLinuxPlatform();
    assert.equal(await platform.find(pid), undefined);
    assert.equal((await platform.list()).at(pid), undefined);
  });

  test("counts a process as alive while any thread of it runs", async (t) => {
    const exit = process.arch === "x64" ? 60 : 93;
    const { pid } = perl(t, `use threads; threads->create(sub { sleep 60 }); syscall(${exit}, 0)`);
    await until("its main thread has ended", () => stateOf(pid) === "Z");
    assert.equal((await createLinuxPlatform().list({ detailsSince: "0" })).at(pid).pid, pid);
  });

  test("callers share a listing, but never one that began before they asked", async (t) => {
    const platform = createLinuxPlatform();
    const [first, second, detailed] = [{}, {}, { detailsSince: "0" }].map(platform.list);
    assert.equal(await first, await second);
    const { pid } = perl(t, "sleep 60");
    const later = platform.list({ detailsSince: "0" });
    assert.ok((await later).at(pid));
    assert.ok((await detailed).at(process.pid).details);
    assert.equal((await first).at(process.pid).details, undefined);
  });

  test("signals neither another birth nor a thread", async (t) => {
    const platform = createLinuxPlatform();
    const bystander = await createScene(t).bystander();
    const thread = await platform.find(Number(readdirSync("/proc/self/task").at(-1)));

    assert.equal(await platform.deliver({ pid: bystander.pid, birth: "1" }, "SIGKILL"), "gone");
    assert.equal(await platform.deliver(thread, "SIGCONT"), "gone");
    await bystander.assertUntouched();
  });
});

describe("measuring a tree on Linux", LINUX, () => {
  const MIB = 2 ** 20;
  const assertAbout = (bytes, mebibytes) =>
    assert.ok(bytes >= mebibytes * MIB && bytes < mebibytes * MIB * 1.5, `${bytes / MIB} MiB`);

  async function hog(t, how, count = 1) {
    const platform = createLinuxPlatform();
    const wrapper = spawn(WRAPPER, ["--no-handshake", "--", "perl", fixture("hog.pl"), "64", how]);
    t.after(() => wrapper.kill());
    const pids = [];
    createInterface(wrapper.stdout).on("line", (line) => pids.push(Number(line)));
    await until("the memory is held", () => pids.length === count);
    const [root, ...holders] = await Promise.all([wrapper.pid, ...pids].map(platform.find));
    return { platform, root, holders };
  }

  for (const how of ["daemon", "child-of-a-thread"]) {
    test(`the meter counts a ${how}, and neither the wrapper nor another tree`, async (t) => {
      const [{ platform, root }, other] = [await hog(t, how), await hog(t, how)];
      const totals = await platform.createMeter()([root, other.root]);
      assertAbout(totals.get(root.pid).memoryBytes, 64);
      assertAbout(totals.get(other.root.pid).memoryBytes, 64);
    });
  }

  test("shared pages count for each process in the meter, and once in usage", async (t) => {
    const { platform, root, holders } = await hog(t, "shared-by-four", 4);
    const usages = [...(await platform.usage(holders)).values()];
    const sum = (field) => usages.reduce((total, usage) => total + usage[field], 0);
    const { memoryBytes, processCount } = (await platform.createMeter()([root])).get(root.pid);
    assertAbout(memoryBytes, 4 * 64);
    assert.equal(processCount, 4);
    assertAbout(sum("residentBytes"), 4 * 64);
    assertAbout(sum("memoryBytes"), 64);
  });

  test("neither measures another birth", async (t) => {
    const { platform, root } = await hog(t, "daemon");
    const earlier = [{ pid: root.pid, birth: "1" }];
    assert.deepEqual(await platform.createMeter()(earlier), new Map());
    assert.deepEqual(await platform.usage(earlier), new Map());
  });

  test("usage gives the CPU time that the process itself is told", async () => {
    const platform = createLinuxPlatform();
    const ownMs = () => Object.values(process.cpuUsage()).reduce((a, b) => a + b) / 1000;
    const before = ownMs();
    const { cpuMs } = (await platform.usage([await platform.find(process.pid)])).get(process.pid);
    // Each of the two times is rounded down to a tick.
    assert.ok(cpuMs >= before - 20 && cpuMs <= ownMs(), `${cpuMs} ms after ${before} ms`);
  });
});

describe("the gaps of a Linux machine", LINUX, () => {
  const UNDER_INIT = '"$@"; exit';
  const hidden = (options) => `mount -t proc -o ${options} proc /proc && ${UNDER_INIT}`;
  for (const { name, script, gap } of [
    { name: "an ordinary machine has none", script: UNDER_INIT },
    { name: "a hidden /proc", script: hidden("hidepid=2"), gap: /hidepid.* gid=/ },
    { name: "a /proc that lists what it forbids", script: hidden("hidepid=1"), gap: /hidepid/ },
    {
      name: "a mark that cannot be set",
      script: `prlimit --locks=100:100 ${UNDER_INIT}`,
      gap: /file locks.*unlimited/,
    },
    { name: "a host that is pid 1", script: 'exec "$@"', gap: /not an init.*--init/ },
    {
      name: "a host that is pid 1, seen from another process",
      script: `exec "$1" -e 'child_process.spawn(process.execPath, [process.argv[1]], { stdio: "inherit" })' "$2"`,
      gap: /not an init/,
    },
  ]) {
    test(name, async () => {
      const [command, ...flags] = unshare(...NEW_PID_NAMESPACE);
      const probe = [process.execPath, fixture("gaps.mjs")];
      const { stdout } = await execa(command, [...flags, "sh", "-c", script, "sh", ...probe]);
      const gaps = JSON.parse(stdout).map(({ problem, remedy }) => `${problem} ${remedy}`);
      assert.equal(gaps.length, gap ? 1 : 0, stdout);
      if (gap) assert.match(gaps[0], gap);
    });
  }
});
