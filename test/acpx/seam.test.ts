/** Pins what we rely on in ACPX's private parts. Run it before changing ACPX's version. */
import assert from "node:assert/strict";
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { basename } from "node:path";
import { describe, test } from "node:test";
// The copy that the library carries, and runs on.
import { AcpxRuntime } from "../../dist/node_modules/acpx/dist/runtime.js";
import { createScene } from "../support/scene.ts";
import { say, session, startTurn, terminalPrompt } from "../support/sessions.ts";
import { LINUX, UNIX } from "../support/systems.ts";

describe("the seam with ACPX", UNIX, () => {
  test("ACPX starts no process and sends no signal of its own", LINUX, async (t) => {
    const scene = createScene(t);
    const agents = { mock: scene.agent("--can-close", "--ignore-cancel") };
    const options = { agents, probeAgent: "mock", terminal: true, permissionMode: "approve-all" };
    const controller = await scene.controller(options);
    const { runtime } = controller;
    const children = [];
    const watch = ({ process: child }) =>
      children.push({ child, kill: t.mock.method(child, "kill") });
    subscribe("child_process", watch);
    t.after(() => unsubscribe("child_process", watch));
    const kill = t.mock.method(process, "kill");

    await runtime.doctor();
    await say(runtime, await controller.ensureSession(session("once", { mode: "oneshot" })), "a");
    const handle = await controller.ensureSession(session());
    await say(runtime, handle, terminalPrompt(["true"]));
    await runtime.startTurn({
      handle,
      text: "hang",
      mode: "prompt",
      requestId: "1",
      timeoutMs: 300,
    }).result;
    await startTurn(runtime, handle, "crash").result;
    await controller.closeSession({ handle, discardPersistentState: true });

    const programs = new Set(
      children.map(({ child }) =>
        basename(child.spawnargs.at(-1) === "acpx-watchdog" ? "watchdog" : child.spawnfile),
      ),
    );
    assert.deepEqual([...programs], ["acpx-wrapper", "watchdog"]);
    assert.deepEqual(
      children.flatMap(({ kill }) => kill.mock.calls),
      [],
    );
    const roots = (await controller.listLeases()).map(({ rootPid }) => rootPid);
    const signals = kill.mock.calls
      .map((call) => call.arguments)
      .filter(([, signal]) => signal !== 0);
    assert.deepEqual(
      signals.filter(([pid]) => !roots.includes(pid)),
      [],
    );
  });

  test("the host's hooks see each launch, with the agent's own command and status", async (t) => {
    const scene = createScene(t);
    const calls = [];
    const hook = (name) => (event) =>
      void calls.push([name, event.command, event.exitCode ?? event.error?.code]);
    const names = ["onBeforeSpawn", "onSpawned", "onExit", "onSpawnFailed"];
    const controller = await scene.controller({
      agents: { mock: scene.agent(), missing: ["no-such-agent"] },
      processLifecycle: Object.fromEntries(names.map((name) => [name, hook(name)])),
    });
    await startTurn(controller.runtime, await controller.ensureSession(session()), "exit 7").result;
    await assert.rejects(controller.ensureSession(session("other", { agent: "missing" })));

    assert.deepEqual(calls, [
      ["onBeforeSpawn", process.execPath, undefined],
      ["onSpawned", process.execPath, undefined],
      ["onExit", process.execPath, 7],
      ["onBeforeSpawn", "no-such-agent", undefined],
      ["onSpawnFailed", "no-such-agent", "ENOENT"],
    ]);
  });

  test("a client is told its command and its environment", async (t) => {
    const scene = createScene(t);
    const clients = watchClients(t);
    const controller = await scene.controller({ agentProcessEnv: { HOST: "1" } });
    await controller.ensureSession(session("key", { sessionOptions: { env: { OWN: "2" } } }));

    const { agentArgv, agentCommand, agentProcessEnv, sessionOptions } = clients.at(-1).options;
    assert.deepEqual(
      [agentArgv, agentProcessEnv, sessionOptions.env],
      [scene.agent(), { HOST: "1" }, { OWN: "2" }],
    );
    assert.match(agentCommand, /agent\.mjs/);
  });

  test("a client says that its agent has answered, and that it has gone", async (t) => {
    const clients = watchClients(t);
    const controller = await createScene(t).controller();
    const handle = await controller.ensureSession(session());
    const [unused, client] = clients;
    assert.deepEqual([unused.initializeResult, client.lastAgentExit], [undefined, undefined]);
    assert.equal(client.initializeResult.protocolVersion, 1);

    await startTurn(controller.runtime, handle, "exit 7").result;
    assert.notEqual(client.lastAgentExit, undefined);
  });

  test("ACPX cannot start an agent by itself", async (t) => {
    const clients = watchClients(t);
    const controller = await createScene(t).controller();
    await controller.closeSession({ handle: await controller.ensureSession(session()) });
    await assert.rejects(clients.at(-1).start(), /may not start another/);
    assert.equal((await controller.listLeases()).length, 1);
  });

  test("ACPX's ceiling on a terminal's output holds", async (t) => {
    const env = { ACPX_TERMINAL_MAX_OUTPUT_BYTES: "3" };
    const host = await createScene(t).host(
      { terminal: true, permissionMode: "approve-all" },
      { env },
    );
    const create = ["terminal/create", { command: "printf", args: ["abcdef"] }];
    const requests = JSON.stringify([create, ["terminal/wait_for_exit"], ["terminal/output"]]);
    const handle = await host.call("ensureSession", session());
    const { result } = JSON.parse(await host.call("say", handle, `ask ${requests}`)).at(-1);
    assert.deepEqual([result.output, result.truncated], ["def", true]);
  });

  for (const [part, remove] of Object.entries({
    spawnAgentProcess: (client) => Object.setPrototypeOf(client, null),
    initializeResult: (client) => Object.setPrototypeOf(client, null),
    isWriteApproved: (client) => Object.setPrototypeOf(client.filesystem, null),
    lastAgentExit: (client) => delete client.lastAgentExit,
    outputCeilingBytes: (client) => delete client.terminalManager.outputCeilingBytes,
  })) {
    test(`an ACPX that lacks ${part} is refused at start-up`, async (t) => {
      watchClients(t, remove);
      await assert.rejects(
        createScene(t).controller(),
        new RegExp(`This ACPX has no .*${part}.*Install the version`),
      );
    });
  }
});

/** The clients that ACPX makes, of which the first is the one that the start-up check looks at. */
function watchClients(t, change = () => {}) {
  const [clients, watched] = [[], new WeakSet()];
  const { getManager } = AcpxRuntime.prototype;
  const watch = async function () {
    const manager = await getManager.call(this);
    if (watched.has(manager)) return manager;
    watched.add(manager);
    const createClient = manager.createClient.bind(manager);
    manager.createClient = (options) => {
      clients.push(createClient(options));
      change(clients.at(-1));
      return clients.at(-1);
    };
    return manager;
  };
  t.mock.method(AcpxRuntime.prototype, "getManager", watch);
  return clients;
}
