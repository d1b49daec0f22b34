/** A turn that is cut off leaves a mark, and its agent is told once. */
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { readHistory, stopState } from "acpx-lifecycle";
import { cliIn } from "../cli/support.ts";
import { openSession } from "../support/open-session.ts";
import { createScene } from "../support/scene.ts";
import { runPrompt, say, session, startTurn, terminalPrompt } from "../support/sessions.ts";
import { LINUX } from "../support/systems.ts";
import { until } from "../support/wait.ts";

const KEY = session().sessionKey;
const OPTIONS = { tellAgents: true, lateOutputMs: 0, eofGraceMs: 200 };
const notesOf = (scene) => scene.agentLog().filter((line) => line.startsWith("[A note"));
const signal = (pid) => process.kill(pid, "SIGKILL");

const CUTS = [
  { cause: "shutdown", cut: ({ controller }) => controller.shutdown() },
  { cause: "stopped", cut: ({ scene }) => stopState({ stateDir: scene.stateDir, targets: [KEY] }) },
  { cause: "memory", cut: ({ controller }) => controller.configure({ maxMemoryBytes: 2 ** 20 }) },
  { cause: "exited", cut: ({ lease }) => signal(lease.adapterPid) },
  { cause: "wrapper-died", cut: ({ lease }) => signal(lease.rootPid) },
  { cause: "closed", cut: ({ controller, handle }) => controller.closeSession({ handle }) },
  { cause: "cancelled", cut: ({ controller, handle }) => controller.cancelTurn(handle) },
];

describe("a turn that is cut off", { ...LINUX, concurrency: 4 }, () => {
  for (const { cause, cut } of CUTS) {
    test(`is marked "${cause}" until the next one, which tells the agent`, async (t) => {
      const opened = await openSession(t, ["--ignore-cancel"], OPTIONS);
      const { scene, controller, handle } = opened;
      const [turn, [lease], before] = [
        await opened.hang(),
        await controller.listLeases(),
        Date.now(),
      ];
      assert.equal((await controller.findSession(KEY)).interrupted, undefined);
      await Promise.all([cut({ ...opened, lease }), turn.result]);
      await controller.shutdown();

      const next = await scene.controller(OPTIONS);
      await next.runtime.setMode({ handle: await next.ensureSession(session()), mode: "plan" });
      const { interrupted } = await next.findSession(KEY);
      assert.deepEqual([interrupted.cause, interrupted.at >= before], [cause, true]);
      assert.deepEqual(
        [await say(next.runtime, handle, "a"), await say(next.runtime, handle, "b")],
        ["a;", "a;b;"],
      );
      assert.equal((await next.findSession(KEY)).interrupted, undefined);
      assert.match(notesOf(scene).join("\n"), /^.*cut off, because.*partly run[^\n]*$/);
      assert.deepEqual(
        (await readHistory({ stateDir: scene.stateDir })).leases[0].interrupted,
        interrupted,
      );
      assert.equal(scene.agentLog().filter((line) => line === "hanging").length, 1);
    });
  }

  test("by its host's SIGKILL is marked before and after a reap, and after its lease has expired", async (t) => {
    const scene = createScene(t);
    const host = await scene.host(OPTIONS);
    const handle = await host.call("ensureSession", session());
    await host.call("say", handle, runPrompt(scene.shape("polite")));
    host.call("say", handle, "hang").catch(() => {});
    await until("the turn hangs", () => scene.agentLog().includes("hanging"));
    const next = await scene.controller(OPTIONS);
    const causeNow = async () => (await next.findSession(KEY)).interrupted?.cause;
    assert.equal(await causeNow(), undefined);

    await host.kill();
    assert.equal(await causeNow(), "host-died");
    await next.reapStartupOrphans();
    assert.match((await cliIn(scene, "ps")).stdout, /last turn interrupted .*host died/);
    assert.match((await cliIn(scene, "history")).stdout, /a turn was interrupted: .*host died/);
    await next.runtime.setMode({ handle, mode: "plan" });
    await next.configure({ retentionMs: 0 });
    await next.reapStartupOrphans();
    assert.deepEqual([await causeNow(), (await next.listLeases()).length], ["host-died", 1]);
    await say(next.runtime, handle, "a");
    assert.match(notesOf(scene)[0], /host died.*jobs of yours were stopped: "perl"/);
  });

  test("is not one that was answered, or whose agent obeyed a cancel", async (t) => {
    const { scene, controller, handle, hang, tell } = await openSession(t, ["--engine"], OPTIONS);
    const turn = await hang();
    await Promise.all([controller.cancelTurn(handle), turn.result]);
    await assert.rejects(tell("script [0"));
    await controller.closeSession({ handle });
    assert.equal((await controller.findSession(KEY)).interrupted, undefined);
    await tell("a");
    assert.deepEqual(notesOf(scene), []);
  });

  test("is not one whose agent obeyed a close's cancel, though it is one at a shutdown", async (t) => {
    const options = { ...OPTIONS, lateOutputMs: 60_000 };
    const { scene, controller, handle, hang } = await openSession(t, [], options);
    await Promise.all([(await hang()).result, controller.closeSession({ handle })]);
    assert.equal((await controller.findSession(KEY)).interrupted, undefined);

    const turn = startTurn(controller.runtime, handle, "hang again");
    await until("the turn hangs", () => scene.agentLog().includes("hanging again"));
    await Promise.all([turn.result, controller.shutdown()]);
    const next = await scene.controller(OPTIONS);
    assert.equal((await next.findSession(KEY)).interrupted.cause, "shutdown");
  });

  test("is forgotten when its conversation is discarded", async (t) => {
    const { controller, handle, tell } = await openSession(t, [], OPTIONS);
    await assert.rejects(tell("crash"));
    await controller.closeSession({ handle, discardPersistentState: true });
    assert.equal((await controller.findSession(KEY)).interrupted, undefined);
  });
});

describe("the note to an agent", { ...LINUX, concurrency: 3 }, () => {
  test("waits behind a slash command, and is not in the stored history", async (t) => {
    const { scene, controller, tell } = await openSession(t, [], OPTIONS);
    await assert.rejects(tell("crash"));
    assert.deepEqual([await tell("/compact now"), notesOf(scene)], ["/compact now;", []]);
    await tell("/tmp/a is the file");
    assert.equal(notesOf(scene).length, 1);
    const own = controller.sessionsFor({ requesterSessionKey: KEY, visibility: "self" });
    assert.doesNotMatch(JSON.stringify(await own.history(KEY)), /A note/);
  });

  test("waits behind a prompt that could not be sent", async (t) => {
    const { scene, controller, handle, tell } = await openSession(t, [], OPTIONS);
    await assert.rejects(tell("crash"));
    const attachments = [{ mediaType: "image/png", data: "AAAA" }];
    const { error } = await startTurn(controller.runtime, handle, "see", { attachments }).result;
    assert.match(error.message, /image/);
    await tell("a");
    await tell("b");
    assert.equal(notesOf(scene).length, 1);
  });

  test("names a job of an agent that a shell has started", async (t) => {
    const scene = createScene(t);
    const agents = { mock: ["sh", "-c", '"$@"; exit', "sh", ...scene.agent()] };
    const controller = await scene.controller({ ...OPTIONS, agents });
    const handle = await controller.ensureSession(session());
    await say(controller.runtime, handle, runPrompt(scene.shape("polite")));
    await controller.closeSession({ handle });
    await say(controller.runtime, handle, "a");
    assert.match(notesOf(scene)[0], /jobs of yours were stopped: "perl"/);
  });

  test("is not sent unless the host asks, or to a new conversation", async (t) => {
    const { scene, controller, handle, tell } = await openSession(t, [], { lateOutputMs: 0 });
    await assert.rejects(tell("crash"));
    await tell("a");
    await controller.closeSession({ handle, discardPersistentState: true });
    const next = await scene.controller(OPTIONS);
    await say(next.runtime, await next.ensureSession(session()), "a");
    assert.deepEqual(notesOf(scene), []);
  });

  const inTerminal = (command) => terminalPrompt(["sh", "-c", '"$@" &', "sh", ...command]);
  for (const { name, prompt, jobs } of [
    { name: "a job", prompt: runPrompt, jobs: [["perl"]] },
    { name: "a terminal's job", prompt: inTerminal, jobs: [["perl"]] },
    { name: "nothing", prompt: () => runPrompt(["sleep", "0.2"]), jobs: [] },
  ]) {
    test(`names what a release stopped, as does an event: ${name}`, async (t) => {
      const options = { ...OPTIONS, terminal: true, permissionMode: "approve-all" };
      const { scene, controller, tell } = await openSession(t, ["--engine"], options);
      await tell(prompt(scene.shape("polite")));
      await controller.configure({ idleTimeoutMs: 1000 });
      await until("it is released", async () => (await controller.listLeases())[0].ending);
      await controller.configure({ idleTimeoutMs: undefined });
      await tell("a");
      await tell("b");
      const events = scene.events.filter(({ type }) => type === "jobs-stopped");
      assert.deepEqual(
        events.map((event) => event.jobs),
        jobs,
      );
      const note =
        '[A note from the host, not the user: These background jobs of yours were stopped: "perl".]';
      assert.deepEqual(
        notesOf(scene),
        jobs.map(() => note),
      );
    });
  }
});
