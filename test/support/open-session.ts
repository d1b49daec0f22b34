import { pidExists } from "../../platform/kill.ts";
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
  const tell = (text) => say(controller.runtime, handle, text);
  /** Kills the agent's "engine" or its "helper". */
  async function killChild(name) {
    const pid = Number(
      scene
        .agentLog()
        .find((line) => line.startsWith(name))
        .split(" ")[1],
    );
    process.kill(pid, "SIGKILL");
    await until("it has been collected", () => !pidExists(pid));
  }
  return { scene, controller, handle, hang, tell, killChild };
}
