import type { AcpRuntimeHandle, AcpxOptions, ControlledRuntime } from "../acpx/index.ts";
import type { EnsureSessionInput } from "../conversations/index.ts";
import type {
  AcpxProcessLease,
  CleanupReport,
  Containment,
  OwnedProcessTree,
  ReapOptions,
} from "../leases/internal.ts";
import type { AcpSessionRow, HostSessions, Requester, SessionOperations } from "../owners/index.ts";
import type { OwnedCloseReport } from "../sessions/index.ts";
import type { SessionRow } from "../visibility/index.ts";
import type { AdjustableOptions, LifecycleOptions } from "./options.ts";

export type ControllerOptions = LifecycleOptions & AcpxOptions;

export type CloseSessionInput = {
  handle: AcpRuntimeHandle;
  discardPersistentState?: boolean;
  reason?: string;
};

export interface AcpxLifecycleController {
  /** Opens or reopens a session. A reopened one gets its process, and its lease, at its next turn. */
  ensureSession(input: EnsureSessionInput): Promise<AcpRuntimeHandle>;
  /** Ends the turn and signals nothing. */
  cancelTurn(handle: AcpRuntimeHandle): Promise<void>;
  closeSession(input: CloseSessionInput): Promise<CleanupReport>;
  /** Stops the trees that dead hosts left. Call it once at start-up; it is safe at any time. */
  reapStartupOrphans(options?: ReapOptions): Promise<CleanupReport>;
  verifyOwnedTree(lease: AcpxProcessLease): Promise<OwnedProcessTree | null>;
}

export interface LifecycleController extends AcpxLifecycleController {
  readonly gatewayInstanceId: string;
  readonly containment: Containment;
  /** ACPX's runtime, for turns and controls. Its ensure, cancel and close obey the controller. */
  readonly runtime: ControlledRuntime;
  /** Closes every session that this one owns, and theirs in turn, but not the session itself. */
  closeOwnedBy(sessionKey: string, options?: { reason?: string }): Promise<OwnedCloseReport>;
  /** In every state, oldest first. */
  listLeases(): Promise<AcpxProcessLease[]>;
  listSessions(): Promise<AcpSessionRow[]>;
  findSession(sessionKey: string): Promise<AcpSessionRow | undefined>;
  /** List, history, send and status, limited to what this requester may see. */
  sessionsFor<Row extends SessionRow = never>(
    requester: Requester,
    hostSessions?: HostSessions<Row>,
  ): SessionOperations<Row>;
  /** Changes limits and retention at once. An option given as `undefined` returns to its default. */
  configure(changes: AdjustableOptions): Promise<void>;
  /** Stops this controller's trees. Their sessions stay resumable. */
  shutdown(): Promise<void>;
}
