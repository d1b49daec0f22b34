import type {
  AcpRuntimeHandle,
  ControlledRuntime,
  LifecycleController,
} from "../controller/index.ts";
import { ensureSession, type GatewayEnsureInput, type GatewayHandle } from "./ensure.ts";
import type { FindGatewayRow } from "./host.ts";

/** ACPX's runtime, in the shape that OpenClaw's core calls. */
export type Backend = Omit<ControlledRuntime, "ensureSession" | "prepareFreshSession"> & {
  ensureSession(input: GatewayEnsureInput): Promise<GatewayHandle>;
  prepareFreshSession(input: {
    sessionKey: string;
    persistedHandle?: AcpRuntimeHandle;
  }): Promise<void>;
};

type Surroundings = { reaped: Promise<unknown>; warnings: string[]; findRow: FindGatewayRow };

/** `timeoutSeconds` bounds start-up and controls. Core has its own limit for turns. */
const NO_TIMEOUT = { timeoutMs: 0 };

export function createBackend(
  controller: LifecycleController,
  { reaped, warnings, findRow }: Surroundings,
): Backend {
  const { runtime, containment } = controller;
  return {
    ...runtime,
    async ensureSession(input) {
      // An orphaned adapter may still be working on this conversation.
      await reaped;
      return ensureSession(controller, input, findRow);
    },
    startTurn: (input) => runtime.startTurn({ ...input, ...NO_TIMEOUT }),
    runTurn: (input) => runtime.runTurn({ ...input, ...NO_TIMEOUT }),
    prepareFreshSession: ({ sessionKey, persistedHandle }) =>
      runtime.prepareFreshSession({
        handle: persistedHandle ?? { sessionKey, backend: "acpx", runtimeSessionName: sessionKey },
      }),
    async doctor() {
      const report = await runtime.doctor();
      const { backEnd, fallbackReason, whyNoBinary } = containment;
      const notes = [
        `processes are tracked by the ${backEnd} back end${fallbackReason ? `, because ${fallbackReason}` : ""}`,
        ...(whyNoBinary ? [`the wrapper runs on the Gateway's Node, because ${whyNoBinary}`] : []),
        ...warnings,
      ].map((note) => `acpx-lifecycle: ${note}`);
      return { ...report, details: [...(report.details ?? []), ...notes] };
    },
  };
}
