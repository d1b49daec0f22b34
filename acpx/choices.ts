import type { AcpSessionRecord } from "acpx/runtime";
import type { Client } from "./seam.ts";

/**
 * ACPX gives a new agent the settings that the host chose, though the last agent may have changed
 * them since. This stores the latest of each as the chosen one, whoever made it.
 */
export class Choices {
  #modeId: string | undefined;
  #seen: Map<string, unknown> | undefined;
  readonly #changed = new Set<string>();

  /** A mode that the agent announces before the record is first stored is only its default. */
  watch(client: Client): void {
    const setSessionMode = client.setSessionMode.bind(client);
    client.setSessionMode = async (sessionId, modeId, authority) => {
      await setSessionMode(sessionId, modeId, authority);
      this.#modeId = modeId;
    };
    const handleSessionUpdate = client.handleSessionUpdate.bind(client);
    client.handleSessionUpdate = (notification) => {
      const { update } = notification;
      if (this.#seen && "currentModeId" in update) this.#modeId = update.currentModeId;
      return handleSessionUpdate(notification);
    };
  }

  /** Returns the record with the latest mode, and each option that has changed, stored as chosen. */
  addTo(record: AcpSessionRecord): AcpSessionRecord {
    const options = record.acpx?.config_options ?? [];
    for (const { id, currentValue } of options) {
      if (this.#seen?.has(id) && this.#seen.get(id) !== currentValue) this.#changed.add(id);
    }
    this.#seen = new Map(options.map(({ id, currentValue }) => [id, currentValue]));

    const acpx = { ...record.acpx };
    if (this.#modeId !== undefined) acpx.desired_mode_id = acpx.current_mode_id = this.#modeId;
    for (const { id, category, currentValue: value } of options) {
      if (!this.#changed.has(id) || typeof value !== "string") continue;
      if (category === "model" || id === "model") {
        acpx.session_options = { ...acpx.session_options, model: value };
      } else {
        acpx.desired_config_options = { ...acpx.desired_config_options, [id]: value };
      }
    }
    return { ...record, acpx };
  }
}

/** Where the host's choice and the agent's differ, the record does not say which came last. */
export function storedModeOf({ acpx }: AcpSessionRecord): string | undefined {
  const { current_mode_id: current, desired_mode_id: desired = current } = acpx ?? {};
  return desired === (current ?? desired) ? desired : undefined;
}
