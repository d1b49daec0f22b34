import type { LifecycleController } from "../controller/index.ts";
import { errorMessage } from "../platform/errors.ts";
import type { PluginApi } from "./host.ts";

/** The answers cover every session, past the Gateway's own visibility rules, and name host paths. */
const SCOPE = "operator.admin";

export function registerMethods(api: PluginApi, getController: () => LifecycleController): void {
  function offer(name: string, list: (from: LifecycleController) => Promise<object[]>): void {
    api.registerGatewayMethod(
      `acpx-lifecycle.${name}`,
      async ({ respond }) => {
        try {
          const controller = getController();
          const { gatewayInstanceId } = controller;
          respond(true, { gatewayInstanceId, [name]: await list(controller) });
        } catch (error) {
          respond(false, undefined, { code: "UNAVAILABLE", message: errorMessage(error) });
        }
      },
      { scope: SCOPE },
    );
  }

  offer("leases", (controller) => controller.listLeases());
  offer("sessions", (controller) => controller.listSessions());
}
