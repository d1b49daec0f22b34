/** Notes when an agent's session is open, and makes one that resumes be as it was left. */
import type { AcpSessionRecord } from "acpx/runtime";
import { errorMessage } from "../../platform/errors.ts";
import type { Launches } from "../live/launches.ts";
import type { Operation } from "../live/operation.ts";
import type { SessionState } from "../state.ts";
import type { Client } from "./seam.ts";

type Surroundings = {
  state: SessionState;
  launches: Launches;
  /** The record that ACPX is reconnecting, as the very object that it will save. */
  findRecord: () => AcpSessionRecord | undefined;
};

export function followSession(
  client: Client,
  operation: Operation,
  { state, launches, findRecord }: Surroundings,
): void {
  const createSession = client.createSession.bind(client);

  async function noteOpen(isUnused: boolean): Promise<void> {
    const launch = operation.launches.at(-1);
    if (!launch) return;
    const { tree, sessionKey, recordId } = launch;
    tree.isConfirmed = true;
    launch.canResume = client.supportsLoadSession() || client.supportsResumeSession();
    launch.isUnused = isUnused && operation.purpose.kind !== "turn";
    // An ensure has more to do within its limit, and stores the link itself.
    if (operation.purpose.kind === "ensure") return;
    operation.stopClock();
    launch.isHandedOver = true;
    await state.owners.update({ sessionKey, recordId, leaseId: tree.lease.leaseId });
  }

  /** ACPX restores the model, and leaves the mode to the agent, which may have forgotten it. */
  async function restoreMode(sessionId: string, modeId: string | undefined): Promise<void> {
    if (modeId === undefined) return;
    await client.setSessionMode(sessionId, modeId).catch((error: unknown) => {
      const reason = `its mode could not be restored: ${operation.hide(errorMessage(error))}`;
      state.emit({ type: "problem", sessionKey: operation.purpose.sessionKey, reason });
    });
  }

  client.createSession = async (...args) => {
    const session = await createSession(...args);
    await noteOpen(true);
    return session;
  };
  for (const method of ["loadSessionWithOptions", "resumeSession"] as const) {
    const reopen = client[method].bind(client);
    client[method] = async (sessionId, cwd, ...rest) => {
      const record = findRecord();
      const modeId = record?.acpx?.desired_mode_id ?? record?.acpx?.current_mode_id;
      const wasUnused = !!record && launches.idle.releasedUnused.has(record.acpxRecordId);
      const session = await reopen(sessionId, cwd, ...rest).catch(async (error: unknown) => {
        // Some agents store a session only at its first prompt. A new one has lost nothing.
        if (!wasUnused) throw error;
        const fresh = await createSession(cwd);
        record.acpSessionId = fresh.sessionId;
        return fresh;
      });
      if (record) launches.idle.releasedUnused.delete(record.acpxRecordId);
      await restoreMode(record?.acpSessionId ?? sessionId, modeId);
      await noteOpen(wasUnused);
      return session;
    };
  }
}
