import type { LifecycleController, LifecycleOptions } from "../controller/index.ts";
import { errorCode, errorMessage } from "../platform/errors.ts";
import type { MethodRequest, PluginApi } from "./host.ts";
import { ADMIN_ONLY, INVALID, PLUGIN_ID } from "./names.ts";

/** A running controller, and its state directory as `stopState` takes it. */
export type Sessions = { controller: LifecycleController; state: LifecycleOptions };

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
        const code = errorCode(error) === INVALID ? INVALID : "UNAVAILABLE";
        request.respond(false, undefined, { code, message: errorMessage(error) });
      }
    };
    api.registerGatewayMethod(`${PLUGIN_ID}.${name}`, handler, ADMIN_ONLY);
  }

  offer("leases", async ({ controller }) => ({ leases: await controller.listLeases() }));
  offer("sessions", async ({ controller }) => ({ sessions: await controller.listSessions() }));
  offer("stop", async ({ state }, request) => (await import("./stop.ts")).stop(state, request));
}
