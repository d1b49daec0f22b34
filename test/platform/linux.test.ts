import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { describe, test } from "node:test";
import { createLinuxPlatform } from "../../platform/linux/index.ts";
import { createScene } from "../support/scene.ts";
import { LINUX } from "../support/systems.ts";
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

  test("signals neither another birth nor a thread", async (t) => {
    const platform = createLinuxPlatform();
    const bystander = await createScene(t).bystander();
    const thread = await platform.find(Number(readdirSync("/proc/self/task").at(-1)));

    assert.equal(await platform.deliver({ pid: bystander.pid, birth: "1" }, "SIGKILL"), "gone");
    assert.equal(await platform.deliver(thread, "SIGCONT"), "gone");
    await bystander.assertUntouched();
  });
});
