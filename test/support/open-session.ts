import { createScene } from "./scene.ts";
import { say, session, startTurn } from "./sessions.ts";
import { until } from "./wait.ts";

/** A controller with one open session, on the fixture agent with these flags. */
export async function openSession(t, flags = [], options = {}) {
  const scene = createScene(t);
  const controller = await scene.controller({
    agents: { mock: scene.agent(...flags) },
    ...options,
  });
  const handle = await controller.ensureSession(session());
  const hang = async () => {
    const turn = startTurn(controller.runtime, handle, "hang");
    await until("the turn hangs", () => scene.agentLog().includes("hanging"));
    return turn;
  };
  return { scene, controller, handle, hang, tell: (text) => say(controller.runtime, handle, text) };
}
