import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { execa } from "execa";
import { AS_USER, IS_ROOT, LINUX, NEW_PID_NAMESPACE, unshare } from "../support/systems.ts";
import { createOpenScene, FOREVER, openChannel } from "./support.ts";

/** Root in a user namespace is an ordinary user once it has lost its capabilities. */
const WITHOUT_POWER = IS_ROOT ? AS_USER : ["setpriv", "--bounding-set=-all", "--inh-caps=-all"];

/** The namespace outlives the wrapper, and holds a hidden bystander of the same user. */
async function start(t, { hidepid = 2, options, script }) {
  const scene = createOpenScene(t);
  const init = `mount -t proc -o hidepid=${hidepid} proc /proc || exit
                ${WITHOUT_POWER.join(" ")} $MEMBER bystander session orphan untraceable
                ${WITHOUT_POWER.join(" ")} "$@"; exec sleep 120`;
  const wrapper = [scene.wrapper, ...options, "--", "sh", "-c", `${script}\nread x`];
  const command = [...unshare(...NEW_PID_NAMESPACE), "sh", "-c", init, "sh", ...wrapper];
  const channel = openChannel(t, command, { env: scene.env, request: { hostPid: 1 } });
  t.after(() => channel.child.kill("SIGKILL"));
  await scene.ready("bystander");

  async function end() {
    channel.child.stdin.end();
    assert.deepEqual((await channel.reported("done")).survivors, []);
    assert.ok(await scene.pidOf("bystander"));
    assert.equal(scene.signalsOf("bystander"), "");
  }
  return { scene, end };
}

describe("an ordinary user's tree, where /proc hides what cannot be traced", LINUX, () => {
  for (const hidepid of [1, 2]) {
    test(`ssh-agent is stopped politely, with hidepid=${hidepid}`, async (t) => {
      const script = `eval $(ssh-agent -a "$TREE/socket")
                      until ! cat /proc/$SSH_AGENT_PID/stat; do sleep 0.02; done; : >"$TREE/hidden.log"`;
      const { scene, end } = await start(t, { hidepid, options: FOREVER, script });
      await scene.ready("hidden");
      assert.ok(await scene.pidOf("socket"));
      await end();
      assert.equal(await scene.pidOf("socket"), undefined);
    });
  }

  test("a hidden process gets one SIGTERM and then dies, wherever it is", async (t) => {
    const names = ["adopted", "below", "in-group", "parent", "visible-child"];
    const script = `$MEMBER adopted session orphan untraceable
                    $MEMBER below session untraceable &
                    $MEMBER in-group orphan untraceable
                    ($MEMBER visible-child session & exec $MEMBER parent session untraceable) &`;
    const { scene, end } = await start(t, { options: ["--grace-ms=500"], script });
    await scene.ready(...names);
    await end();
    for (const name of names) {
      assert.deepEqual([name, scene.signalsOf(name)], [name, "TERM"]);
      assert.equal(await scene.pidOf(name), undefined);
    }
  });

  test("the hidden child of a hidden process dies too", async (t) => {
    const script = `($MEMBER child session untraceable & exec $MEMBER parent session untraceable) &`;
    const { scene, end } = await start(t, { options: ["--grace-ms=50"], script });
    await scene.ready("parent", "child");
    await end();
    assert.equal((await scene.pidOf("child")) ?? (await scene.pidOf("parent")), undefined);
  });

  test("a hidden process is spared with the kept daemon above it", async (t) => {
    const script = `ACPX_LIFECYCLE_KEEP=1 setsid sh -c '$MEMBER kept untraceable; exit' &`;
    const { scene, end } = await start(t, { options: FOREVER, script });
    await scene.ready("kept");
    await end();
    assert.ok(await scene.pidOf("kept"));
    assert.equal(scene.signalsOf("kept"), "");
  });
});

describe("a wrapper that can read nothing in /proc", LINUX, () => {
  test("does not call its tree empty while it has a child", async (t) => {
    const scene = createOpenScene(t);
    const script = "$MEMBER daemon session orphan; read x";
    const command = [scene.wrapper, "--grace-ms=0", "--", "sh", "-c", script];
    const { child, reported } = openChannel(t, command, { env: scene.env });
    await Promise.all([scene.ready("daemon"), reported("started")]);
    await execa("prlimit", ["--nofile=0", `--pid=${child.pid}`]);
    child.stdin.end();
    assert.notDeepEqual((await reported("done")).survivors, []);
    assert.ok(await scene.pidOf("daemon"));
  });
});
