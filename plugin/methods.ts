import { z } from "zod";
import type { LifecycleController, LifecycleOptions } from "../controller/index.ts";
import { LookupError, stopState } from "../operator/index.ts";
import { errorMessage } from "../platform/errors.ts";
import type { MethodRequest, PluginApi } from "./host.ts";
import { ADMIN_ONLY, PLUGIN_ID } from "./names.ts";

/** A running controller, and its state directory as `stopState` takes it. */
export type Sessions = { controller: LifecycleController; state: LifecycleOptions };

const stopParams = z.strictObject({
  targets: z.array(z.string(), "Expected a list of session keys or lease ids").min(1),
  reason: z.string().optional(),
  dryRun: z.boolean().optional(),
});

export function registerMethods(api: PluginApi, current: () => Sessions): void {
  function offer(
    name: string,
    answer: (running: Sessions, request: MethodRequest) => Promise<object>,
  ): void {
    const handler = async (request: MethodRequest): Promise<void> => {
      try {
        const running = current();
        const { gatewayInstanceId } = running.controller;
        request.respond(true, { gatewayInstanceId, ...(await answer(running, request)) });
      } catch (error) {
        request.respond(false, undefined, describeError(error));
      }
    };
    api.registerGatewayMethod(`${PLUGIN_ID}.${name}`, handler, ADMIN_ONLY);
  }

  offer("leases", async ({ controller }) => ({ leases: await controller.listLeases() }));
  offer("sessions", async ({ controller }) => ({ sessions: await controller.listSessions() }));
  offer("stop", ({ state }, { params, client }) => {
    const { id = "a client", displayName = id } = client?.connect?.client ?? {};
    const stoppedBy = `${displayName.slice(0, 100)} (${PLUGIN_ID}.stop)`;
    return stopState({ ...state, ...stopParams.parse(params ?? {}), stoppedBy });
  });
}

function describeError(error: unknown): { code: string; message: string } {
  if (error instanceof z.ZodError)
    return { code: "INVALID_REQUEST", message: z.prettifyError(error) };
  const code = error instanceof LookupError ? "INVALID_REQUEST" : "UNAVAILABLE";
  return { code, message: errorMessage(error) };
}
