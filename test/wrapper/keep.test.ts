import assert from "node:assert/strict";
import { join } from "node:path";
import { describe, test } from "node:test";
import { execa } from "execa";
import { createLinuxPlatform } from "../../platform/linux/index.ts";
import { findKept } from "../../wrapper/keep/index.ts";
import { AS_USER, LINUX } from "../support/systems.ts";
import { createOpenScene } from "./support.ts";

const ASK = "ulimit -Sm 4242424242";
const SSH_AGENT = 'ssh-agent -a "$TREE/daemon" && : >"$TREE/daemon.log"';
const LONG_NAME = "a-daemon-with-a-long-name";

describe("asking to be kept, as an ordinary user", { ...LINUX, concurrency: 2 }, () => {
  for (const { name, script, keep = [], before = ":", spared } of [
    { name: "ssh-agent that does not ask is stopped", script: SSH_AGENT, spared: false },
    { name: "the limit keeps ssh-agent", script: `${ASK}; ${SSH_AGENT}`, spared: true },
    { name: "--keep keeps ssh-agent", script: SSH_AGENT, keep: ["ssh-agent"], spared: true },
    {
      name: "--keep keeps an untraceable daemon with a long name",
      script: `cp "$(command -v perl)" "$TREE/${LONG_NAME}"
               "$TREE/${LONG_NAME}" \${MEMBER#perl} daemon session orphan untraceable`,
      keep: [LONG_NAME],
      spared: true,
    },
    {
      name: "the limit keeps a daemon with a title, and with no environment to read",
      script: `${ASK}; $MEMBER daemon session orphan retitled untraceable`,
      spared: true,
    },
    {
      name: "the limit does not keep a process in the command's session",
      script: `${ASK}; $MEMBER daemon group orphan`,
      spared: false,
    },
    {
      name: "another value of the limit keeps nothing",
      script: "ulimit -Sm 4242424241; $MEMBER daemon session orphan",
      spared: false,
    },
    ...[ASK, ASK.replace("-Sm", "-m")].map((before) => ({
      name: `a host that was kept with "${before}" does not hand that down`,
      before,
      script: "$MEMBER daemon session orphan",
      spared: false,
    })),
  ]) {
    test(name, async (t) => {
      const scene = createOpenScene(t);
      const bystander = await scene.bystander();
      const options = ["--grace-ms=50", ...keep.map((program) => `--keep=${program}`)];
      const adapter = ["sh", "-c", `(${script}) >/dev/null 2>&1; read x`];
      const wrapped = [...AS_USER, scene.wrapper, ...options, "--", ...adapter];
      const wrapper = execa("sh", ["-c", `${before}; exec "$@"`, "sh", ...wrapped], {
        env: { ...scene.env, HOME: join(scene.folder, "none") },
        reject: false,
      });
      await scene.ready("daemon");
      const pid = await scene.pidOf("daemon");
      assert.ok(pid);
      wrapper.stdin.end();
      const { stderr } = await wrapper;

      assert.equal(await scene.pidOf("daemon"), spared ? pid : undefined);
      assert.equal(stderr.includes("spared"), spared);
      await bystander.assertUntouched();
      if (!spared) return;

      const table = await createLinuxPlatform().list({ detailsSince: "0" });
      const laterSweep = findKept(table, [table.at(pid)], { adapterSession: 0, keep });
      assert.ok(laterSweep.has(table.at(pid)));
    });
  }
});
