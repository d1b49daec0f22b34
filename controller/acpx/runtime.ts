import type { Engine } from "./engine.ts";
import type { ControlledRuntime } from "./types.ts";

type Governed = "ensureSession" | "close" | "prepareFreshSession" | "doctor" | "shutdown";

/** ACPX's runtime as the host sees it. Whatever starts or ends a session goes to the controller. */
export function exposeRuntime(
  { acpx, work }: Engine,
  governed: Pick<ControlledRuntime, Governed>,
): ControlledRuntime {
  return {
    ...governed,
    probeAvailability: () => governed.doctor().then(() => undefined),
    isHealthy: () => acpx.isHealthy(),
    findSession: (input) => acpx.findSession(input),
    startTurn: (input) => work.startTurn(input),
    runTurn: (input) => work.runTurn(input),
    cancel: ({ handle }) => work.cancelTurn(handle),
    getCapabilities: (input) => acpx.getCapabilities(input),
    getStatus: (input) => acpx.getStatus(input),
    setMode: (input) => work.control(input.handle, () => acpx.setMode(input)),
    setModel: (input) => work.control(input.handle, () => acpx.setModel(input)),
    setConfigOption: (input) => work.control(input.handle, () => acpx.setConfigOption(input)),
  };
}
