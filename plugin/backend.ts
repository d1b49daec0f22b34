import {
  eventsOf,
  type AcpRuntimeHandle,
  type ControlledRuntime,
  type LifecycleController,
} from "../controller/index.ts";
import { openStateDir } from "../leases/internal.ts";
import { findGaps } from "../operator/index.ts";
import { ensureSession, type GatewayEnsureInput, type GatewayHandle } from "./ensure.ts";
import type { FindGatewayRow } from "./host.ts";
import { describeAgent } from "./status.ts";
import { Notices } from "./turns.ts";

/** ACPX's runtime, in the shape that OpenClaw's core calls. */
export type Backend = Omit<ControlledRuntime, "ensureSession" | "prepareFreshSession"> & {
  ensureSession(input: GatewayEnsureInput): Promise<GatewayHandle>;
  prepareFreshSession(input: {
    sessionKey: string;
    persistedHandle?: AcpRuntimeHandle;
  }): Promise<void>;
};

type Surroundings = {
  stateDir: string;
  reaped: Promise<unknown>;
  warnings: string[];
  findRow: FindGatewayRow;
};

/** `timeoutSeconds` bounds start-up and controls. Core has its own limit for turns. */
const NO_TIMEOUT = { timeoutMs: 0 };

export function createBackend(
  controller: LifecycleController,
  { stateDir, reaped, warnings, findRow }: Surroundings,
): Backend {
  const { runtime, containment } = controller;
  const { leases } = openStateDir(stateDir);
  const notices = new Notices();
  const startTurn: Backend["startTurn"] = (input) =>
    notices.addTo(runtime.startTurn({ ...input, ...NO_TIMEOUT }), input.handle);
  return {
    ...runtime,
    async ensureSession(input) {
      // An orphaned adapter may still be working on this conversation.
      await reaped;
      return ensureSession(controller, input, findRow);
    },
    startTurn,
    runTurn: (input) => eventsOf(() => startTurn(input)),
    setMode: (input) => notices.watch(runtime.setMode(input), input.handle),
    setModel: (input) => notices.watch(runtime.setModel(input), input.handle),
    setConfigOption: (input) => notices.watch(runtime.setConfigOption(input), input.handle),
    prepareFreshSession: ({ sessionKey, persistedHandle }) =>
      runtime.prepareFreshSession({
        handle: persistedHandle ?? { sessionKey, backend: "acpx", runtimeSessionName: sessionKey },
      }),
    async getStatus(input) {
      const status = await runtime.getStatus(input);
      // Core asks before every turn, and drops the session's handle if this fails.
      const row = await controller.findSession(input.handle.sessionKey).catch(() => undefined);
      if (!row) return status;
      const ending = row.leaseId === undefined ? undefined : leases.find(row.leaseId)?.ending;
      return { ...status, summary: `${describeAgent(row, ending)} ${status.summary ?? ""}` };
    },
    async doctor() {
      const report = await runtime.doctor();
      const { backEnd, fallbackReason, whyNoBinary } = containment;
      const notes = [
        `processes are tracked by the ${backEnd} back end${fallbackReason ? `, because ${fallbackReason}` : ""}`,
        ...(whyNoBinary ? [`the wrapper runs on the Gateway's Node, because ${whyNoBinary}`] : []),
        ...(await findGaps()).map(({ problem, remedy }) => `${problem} ${remedy}`),
        ...warnings,
      ].map((note) => `acpx-lifecycle: ${note}`);
      return { ...report, details: [...(report.details ?? []), ...notes] };
    },
  };
}
