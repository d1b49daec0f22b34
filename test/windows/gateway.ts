import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { createLifecycleController } from "acpx-lifecycle";
import { AGENT, eventually, fixture } from "./scene.ts";

export function optionsFor(scene, overrides = {}) {
  const stateDir = join(scene.folder, "state & more");
  return {
    stateDir,
    agents: { fixture: AGENT },
    agentProcessEnv: scene.env,
    startupTimeoutMs: 120_000,
    ...overrides,
  };
}

/** A controller in the test's own process. */
export async function openGateway(scene, overrides = {}, create = createLifecycleController) {
  const events = [];
  const options = optionsFor(scene, overrides);
  const controller = await create({ ...options, onEvent: (event) => events.push(event) });
  scene.atEnd(() => controller.shutdown());

  return {
    controller,
    stateDir: options.stateDir,
    events,
    causes: async () => (await controller.listLeases()).map(({ ending }) => ending?.cause),
    signals: () => events.filter(({ type }) => type === "signalled"),
    states: async () => (await controller.listLeases()).map(({ state }) => state),
    open: (sessionKey = "main") =>
      controller.ensureSession({ sessionKey, agent: "fixture", mode: "persistent" }),
    async ask(handle, text, onText = () => {}) {
      const turn = controller.runtime.startTurn({
        handle,
        text,
        mode: "prompt",
        requestId: randomUUID(),
      });
      let reply = "";
      for await (const event of turn.events) {
        if (event.type !== "text_delta") continue;
        reply += event.text;
        await onText();
      }
      const { status, error } = await turn.result;
      return { reply, status, ...(error && { error: error.message }) };
    },
  };
}

/** A controller with one open session, in a process that the test can kill. */
export async function startHost(scene, overrides) {
  const options = JSON.stringify(optionsFor(scene, overrides));
  const { child, output } = scene.start([...fixture("host.mjs"), options]);
  const host = await scene.meet("host");
  await eventually("its session is open", () => host.leases || !host.alive);
  assert.ok(host.alive, output.stderr);
  return { child, host, lease: host.leases[0] };
}
