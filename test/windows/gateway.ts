import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { createLifecycleController } from "acpx-lifecycle";
import { AGENT } from "./scene.ts";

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
      return { reply, status: (await turn.result).status };
    },
  };
}
