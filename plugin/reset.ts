/** `/acp reset-options`. Core closes the session's handle for it, but tells us nothing if it holds none. */
import { reopened, withoutChoices } from "../controller/index.ts";
import type { AcpRuntimeHandle, ControllerParts } from "../controller/index.ts";
import type { CoreSessions } from "./core-sessions.ts";
import type { GatewayEnsureInput } from "./ensure.ts";
import type { Vendor } from "./vendors.ts";

export const RESET_REASON = "reset-runtime-options";

/** Call it whenever core has set a mode, a model or an option. */
export function noteChoice(parts: ControllerParts, sessionKey: string): Promise<void> {
  return note(parts, sessionKey, true);
}

/** A reset leaves core with no folder for the session, and with no options until its user sets one. */
export function hasMissedReset(
  { state }: ControllerParts,
  core: CoreSessions,
  { sessionKey, persistedHandle, cwd }: GatewayEnsureInput,
): boolean {
  if (!persistedHandle) return false;
  if (cwd === undefined) return true;
  const entry =
    state.owners.find(sessionKey)?.conversation?.hasGatewayChoices && core.find(sessionKey);
  return !!entry && Object.keys(entry.runtimeOptions ?? {}).every((name) => name === "cwd");
}

/** Ends the agent, and leaves the session open. Its next agent has the default mode, model and options. */
export async function resetChoices(
  parts: ControllerParts,
  handle: AcpRuntimeHandle,
  { defaults }: Partial<Vendor>,
): Promise<void> {
  const { sessionKey } = handle;
  await parts.controller.closeSession({ handle, reason: "its options were reset" });
  if (parts.state.records.find(sessionKey)?.isDiscarded !== false) return;
  await parts.store.update(sessionKey, (record) => withoutChoices(reopened(record), defaults));
  await note(parts, sessionKey, undefined);
}

async function note(
  { state }: ControllerParts,
  sessionKey: string,
  value: true | undefined,
): Promise<void> {
  const { createdAt } = state.owners.find(sessionKey)?.conversation ?? {};
  if (createdAt === undefined) return;
  await state.owners.amend(sessionKey, createdAt, () => ({ hasGatewayChoices: value }));
}
