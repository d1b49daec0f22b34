/** Copies each session's label from the Gateway, so that the commands know it with no Gateway running. */
import type { SessionState } from "../controller/index.ts";
import type { FindGatewayRow, ServiceContext } from "./host.ts";
import { agentIdOf } from "./names.ts";

/** `/acp spawn --label` stores the label after the session has opened, and announces nothing. */
const LOOKS_AFTER_OPENING_MS = [100, 500, 3000, 15_000];

export class Labels {
  #isStopped = false;
  readonly #owners: SessionState["owners"];
  readonly #findRow: FindGatewayRow;
  readonly #unsubscribe: (() => void) | undefined;

  constructor(owners: SessionState["owners"], findRow: FindGatewayRow, context: ServiceContext) {
    this.#owners = owners;
    this.#findRow = findRow;
    this.#unsubscribe = context.gatewayEvents?.onSessionsChanged?.(
      ({ sessionKey }) => void this.copy(sessionKey),
    );
  }

  /** Never rejects. A session that the Gateway no longer has keeps its label, for the history. */
  async copy(sessionKey: string): Promise<void> {
    try {
      if (this.#isStopped || !this.#owners.has(sessionKey)) return;
      const row = this.#findRow({ sessionKey, agentId: agentIdOf(sessionKey) });
      if (row) await this.#owners.setLabel(sessionKey, row.label);
    } catch {
      // The session is still known by its key.
    }
  }

  copyAfterOpening(sessionKey: string): void {
    for (const ms of LOOKS_AFTER_OPENING_MS)
      setTimeout(() => void this.copy(sessionKey), ms).unref();
  }

  stop(): void {
    this.#isStopped = true;
    this.#unsubscribe?.();
  }
}
