import type { LeasedRuntime } from "./runtime.ts";
import type { ControlledRuntime } from "./types.ts";

type Governed = "ensureSession" | "close" | "prepareFreshSession" | "doctor" | "shutdown";

/** ACPX's runtime as the host sees it. Whatever starts or ends a session goes to the controller. */
export function exposeRuntime(
  { acpx, turns }: LeasedRuntime,
  governed: Pick<ControlledRuntime, Governed>,
): ControlledRuntime {
  return {
    ...governed,
    probeAvailability: () => governed.doctor().then(() => undefined),
    isHealthy: () => acpx.isHealthy(),
    findSession: (input) => acpx.findSession(input),
    startTurn: (input) => turns.startTurn(input),
    runTurn: (input) => turns.runTurn(input),
    cancel: ({ handle }) => turns.cancelTurn(handle),
    getCapabilities: (input) => acpx.getCapabilities(input),
    getStatus: (input) => acpx.getStatus(input),
    setMode: (input) => turns.control(input.handle, () => acpx.setMode(input)),
    setModel: (input) => turns.control(input.handle, () => acpx.setModel(input)),
    setConfigOption: (input) => turns.control(input.handle, () => acpx.setConfigOption(input)),
  };
}
