import type { AcpxRuntime } from "acpx/runtime";
import type { ControlledRuntime } from "./types.ts";

type Governed = "ensureSession" | "close" | "prepareFreshSession" | "doctor" | "shutdown";

/** ACPX's runtime as the host sees it. Whatever starts or ends a session goes to the controller. */
export function exposeRuntime(
  acpx: AcpxRuntime,
  governed: Pick<ControlledRuntime, Governed>,
): ControlledRuntime {
  return {
    ...governed,
    probeAvailability: () => governed.doctor().then(() => undefined),
    isHealthy: () => acpx.isHealthy(),
    findSession: (input) => acpx.findSession(input),
    startTurn: (input) => acpx.startTurn(input),
    runTurn: (input) => acpx.runTurn(input),
    cancel: (input) => acpx.cancel(input),
    getCapabilities: (input) => acpx.getCapabilities(input),
    getStatus: (input) => acpx.getStatus(input),
    setMode: (input) => acpx.setMode(input),
    setModel: (input) => acpx.setModel(input),
    setConfigOption: (input) => acpx.setConfigOption(input),
  };
}
