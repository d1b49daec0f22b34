import assert from "node:assert/strict";
import { copyFileSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { inspect } from "node:util";
import { openSession as open } from "../support/open-session.ts";
import { fixture } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { say, session, startTurn } from "../support/sessions.ts";
import { UNIX } from "../support/systems.ts";
import { until } from "../support/wait.ts";

const FOREVER = { startupTimeoutMs: 600_000, eofGraceMs: 600_000 };
const failureOf = async (turn) => (await turn.result).error.message;
const handleOf = (sessionKey) => ({ sessionKey, backend: "acpx", runtimeSessionName: sessionKey });
const never = () => new Promise(() => {});

describe("a close ends a launch at once", { ...UNIX, concurrency: 3 }, () => {
  test("that hangs in initialize, and those queued behind it", async (t) => {
    const scene = createScene(t);
    writeFileSync(join(scene.treeFolder, "mute"), "");
    const controller = await scene.controller({
      ...FOREVER,
      agents: { mock: scene.agent("--ignore-eof") },
    });
    const ensures = Promise.allSettled([1, 2].map(() => controller.ensureSession(session("key"))));
    await until("it hangs", () => scene.agentLog().includes("mute"));

    const { trees } = await controller.closeSession({ handle: handleOf("key"), reason: "enough" });

    assert.deepEqual(
      trees.map(({ ending }) => [ending.cause, ending.reason]),
      [["closed", "enough"]],
    );
    for (const { reason } of await ensures) assert.match(reason.message, /closed meanwhile/);
    assert.deepEqual(await scene.survivors(), []);
    rmSync(join(scene.treeFolder, "mute"));
    assert.ok(await controller.ensureSession(session("key")));
    process.kill((await controller.listLeases()).at(-1).adapterPid);
  });

  for (const hook of ["onBeforeSpawn", "onSpawned"]) {
    test(`that hangs in the host's ${hook}`, async (t) => {
      const scene = createScene(t);
      const reached = Promise.withResolvers();
      const processLifecycle = { [hook]: () => (reached.resolve(), never()) };
      const controller = await scene.controller({ ...FOREVER, processLifecycle });
      const ensure = assert.rejects(controller.ensureSession(session("key")), /closed meanwhile/);
      await reached.promise;
      await controller.closeSession({ handle: handleOf("key") });
      await ensure;
      assert.deepEqual(await scene.survivors(), []);
    });
  }
});

describe("a discarded conversation never comes back", { ...UNIX, concurrency: 3 }, () => {
  for (const { name, discard } of [
    {
      name: "a close",
      discard: (runtime, handle) =>
        runtime.close({ handle, reason: "", discardPersistentState: true }),
    },
    {
      name: "prepareFreshSession",
      discard: (runtime, handle) => runtime.prepareFreshSession({ handle }),
    },
  ]) {
    test(`after ${name}, through the old handle, even in the next controller`, async (t) => {
      const { scene, controller, handle, tell } = await open(t);
      await tell("secret");
      await discard(controller.runtime, handle);

      for (const { runtime } of [controller, await scene.controller()]) {
        assert.match(await failureOf(startTurn(runtime, handle, "b")), /was discarded/);
        await assert.rejects(runtime.setMode({ handle, mode: "plan" }), /was discarded/);
      }
      assert.equal((await controller.listLeases()).length, 1);
      const own = { requesterSessionKey: handle.sessionKey, visibility: "self" };
      assert.deepEqual(await controller.sessionsFor(own).history(handle.sessionKey), []);
      const successor = await controller.ensureSession(session());
      assert.equal(await say(controller.runtime, successor, "c"), "c;");
    });
  }
});

describe("an adapter that writes what is not ACP", UNIX, () => {
  for (const { name, command } of [
    { name: "lines", command: ["yes", "\u001b[31mred"] },
    { name: "broken JSON", command: ["yes", '{"id":'] },
    { name: "answers to nothing", command: ["yes", '{"jsonrpc":"2.0","id":99,"result":{}}'] },
    { name: "notifications", command: ["yes", '{"jsonrpc":"2.0","method":"_x/noise"}'] },
    { name: "no newline", command: ["cat", "/dev/zero"] },
  ]) {
    test(`without end (${name}) fails, and troubles neither a neighbour nor stderr`, async (t) => {
      const scene = createScene(t);
      const printed = t.mock.method(console, "error", () => {});
      const controller = await scene.controller({
        ...FOREVER,
        agents: { mock: scene.agent(), flood: command },
      });
      const neighbour = await controller.ensureSession(session());

      const flood = controller.ensureSession(session("flood", { agent: "flood" }));
      await Promise.all([
        assert.rejects(flood, /did not start: .*(not ACP|no handshake)/),
        controller.closeSession({ handle: neighbour }),
      ]);

      assert.equal(printed.mock.callCount(), 0);
      assert.ok((await controller.listLeases()).every(({ endedAt }) => endedAt));
    });
  }

  test("as a banner, or between its messages, still works", async (t) => {
    const scene = createScene(t);
    const printed = t.mock.method(console, "error", () => {});
    const text = `é\u2028${"long".repeat(20_000)}`;
    const script = `printf 'Welcome!\\n{ not json\\n{"level":"info"}\\n[1]\\n'; "$@" | while read -r line; do printf '%s\\r\\nnoise\\n' "$line"; done`;
    const controller = await scene.controller({
      agents: { mock: ["sh", "-c", script, "sh", ...scene.agent(text)] },
    });
    const reply = await say(controller.runtime, await controller.ensureSession(session()), "info");
    assert.deepEqual(JSON.parse(reply).flags, [text]);
    assert.equal(printed.mock.callCount(), 0);
  });
});

describe("no argument or variable is in an error", { ...UNIX, concurrency: 3 }, () => {
  const everythingIn = (value) => inspect(value, { depth: null, showHidden: true });
  const ECHO = 'echo "bad $* $API_KEY" >&2; exit 1';

  for (const { name, command, message, code } of [
    {
      name: "a line that begins with a variable",
      command: "TOKEN=hunter2 my-agent",
      message: /\(my-agent\).*ENOENT.*"env"/,
      code: "ENOENT",
    },
    {
      name: "env in front of a missing program",
      command: "env TOKEN=hunter2 my-agent",
      message: /\(my-agent\).*my-agent/s,
    },
    {
      name: "a missing program",
      command: ["my-agent", "--token", "hunter2"],
      message: /ENOENT/,
      code: "ENOENT",
    },
    { name: "a folder", command: ["/", "hunter2"], message: /EACCES/, code: "EACCES" },
    {
      name: "an agent that repeats them",
      command: ["sh", "-c", ECHO, "sh", "--token=hunter2", "hunter2-too", "--key", "/hunter2+/=="],
      message: /exited with code 1.*bad /s,
    },
  ]) {
    test(name, async (t) => {
      const scene = createScene(t);
      const agentProcessEnv = { API_KEY: "hunter2-in-env" };
      const controller = await scene.controller({
        agents: { mock: command },
        agentProcessEnv,
        probeAgent: "mock",
      });
      const error = await controller.ensureSession(session()).catch((error) => error);

      assert.match(error.message, message);
      if (code) assert.equal(error.code, code);
      const report = await controller.runtime.doctor();
      assert.equal(report.ok, false);
      assert.doesNotMatch(
        everythingIn([error, report, scene.events, await controller.listLeases()]),
        /hunter2/,
      );
    });
  }
});

test("a short secret is hidden where it stands alone", UNIX, async (t) => {
  const agents = {
    mock: ["env", "TOKEN=abc", "sh", "-c", 'echo "bad $TOKEN, not abcd" >&2; exit 1'],
  };
  const controller = await createScene(t).controller({ agents });
  await assert.rejects(controller.ensureSession(session()), /bad …, not abcd$/);
});

test(
  "a busy agent is stopped before another is started to hear of its discard",
  UNIX,
  async (t) => {
    const { controller, handle, hang } = await open(t, ["--can-close", "--ignore-cancel"]);
    const turn = await hang();
    await assert.rejects(
      controller.closeSession({ handle, discardPersistentState: "false" }),
      TypeError,
    );
    await controller.closeSession({ handle, discardPersistentState: true, reason: "enough" });

    const [first, second] = await controller.listLeases();
    assert.ok(first.endedAt <= second.startedAt);
    assert.match(await failureOf(turn), /it was closed: enough/);
  },
);

describe("a host's own error comes back as it was thrown", { ...UNIX, concurrency: 3 }, () => {
  for (const [kind, thrown] of Object.entries({
    "a DOMException": new DOMException("not now", "AbortError"),
    "a frozen error": Object.freeze(new Error("not now")),
    "a string": "not now",
  })) {
    for (const hook of ["onBeforeSpawn", "onSpawned"]) {
      test(`${kind} from ${hook}`, async (t) => {
        const scene = createScene(t);
        const controller = await scene.controller({
          processLifecycle: { [hook]: () => Promise.reject(thrown) },
        });
        assert.equal(await controller.ensureSession(session()).catch((error) => error), thrown);
        assert.equal(thrown.message ?? thrown, "not now");
        assert.deepEqual(await scene.survivors(), []);
      });
    }
  }
});

describe("a turn names the path that has been removed", { ...UNIX, concurrency: 3 }, () => {
  for (const removed of ["program", "script", "folder"]) {
    test(`the ${removed}`, async (t) => {
      const scene = createScene(t);
      const paths = { program: "agent", script: "my-adapter", folder: "project" };
      for (const name in paths) paths[name] = join(scene.folder, paths[name]);
      writeFileSync(paths.program, `#!/bin/sh\nexec "${process.execPath}" "$@"`, { mode: 0o755 });
      copyFileSync(fixture("agent.mjs"), paths.script);
      mkdirSync(paths.folder);
      const agents = { mock: [paths.program, paths.script, scene.treeFolder] };
      const controller = await scene.controller({ agents, cwd: paths.folder });
      const handle = await controller.ensureSession(session());
      await controller.closeSession({ handle });
      rmSync(paths[removed], { recursive: true });

      const message = await failureOf(startTurn(controller.runtime, handle, "a"));
      assert.ok(message.slice(message.indexOf("did not start")).includes(paths[removed]), message);
    });
  }
});

describe("options", () => {
  test("a misspelt one gets a warning that names the nearest", async (t) => {
    const scene = createScene(t);
    const warned = t.mock.method(process, "emitWarning", () => {});
    await scene.controller({ gracems: 5, idleTimeout: 5, verbose: false });
    const warnings = warned.mock.calls.map((call) => call.arguments[0]);
    assert.match(
      warnings.join("\n"),
      /^.*"gracems".*"graceMs".*\n.*"idleTimeout".*"idleTimeoutMs".*$/,
    );
    assert.equal(scene.events.filter(({ type }) => type === "problem").length, 2);
  });

  test("null stands for one that is not given", UNIX, async (t) => {
    const options = { mcpServers: null, processLifecycle: null, onPermissionRequest: null };
    const { tell } = await open(t, [], options);
    assert.equal(await tell("a"), "a;");
  });

  const WRONG = {
    terminal: ["false", 0],
    fs: ["no"],
    mcpServers: [{}],
    processLifecycle: ["hooks"],
    idleTimeoutMs: [0, -1, 0.5, Infinity, "1000"],
    maxLiveSessions: [0, -1, 1.5, 1e12, NaN],
    maxMemoryBytes: [0, -1, 512, 1e30],
    oomScoreAdj: [-1, 1001],
  };
  for (const [name, values] of Object.entries(WRONG)) {
    test(`a wrong ${name} is a type error that names it`, async (t) => {
      const scene = createScene(t);
      for (const value of values) {
        await assert.rejects(scene.controller({ [name]: value }), {
          name: "TypeError",
          message: new RegExp(`at ${name}`),
        });
      }
    });
  }
});
