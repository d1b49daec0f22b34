/** List, status, history and send, under the visibility model. */
import type { AcpRuntimeTurnResult } from "acpx/runtime";
import { checkSessionAccess, normalizeSessionOwner } from "../visibility/index.ts";
import type { SessionAction, SessionRow, SessionVisibilityInput } from "../visibility/index.ts";
import { findRow, listRows, type AcpSessionRow, type RowSource } from "./rows.ts";

export type Requester = Omit<SessionVisibilityInput, "row">;
export type HistoryMessage = { role: "user" | "agent"; text: string };
export type Reply = { text: string; result: AcpRuntimeTurnResult };

/** Sessions that the host runs itself, to be offered under the same check. */
export type HostSessions<Row extends SessionRow> = {
  rows: readonly Row[];
  history?(row: Row): Promise<HistoryMessage[]>;
  send?(row: Row, text: string): Promise<Reply>;
};

export type Talk = Required<Omit<HostSessions<AcpSessionRow>, "rows">>;

export type SessionOperations<Row> = {
  list(): Promise<(AcpSessionRow | Row)[]>;
  status(key: string): Promise<AcpSessionRow | Row>;
  history(key: string): Promise<HistoryMessage[]>;
  send(key: string, text: string): Promise<Reply>;
};

/** The same for a hidden session as for one that does not exist. */
export class SessionAccessError extends Error {
  override readonly name = "SessionAccessError";
}

export function createOperations<Row extends SessionRow>(
  source: RowSource & Talk,
  requester: Requester,
  host: HostSessions<Row> = { rows: [] },
): SessionOperations<Row> {
  const hostRows = new Map(host.rows.map((row) => [row.key, row]));
  /** The host may know the owner of a session that has none stored. */
  const merge = (row: AcpSessionRow): AcpSessionRow => ({
    ...normalizeSessionOwner(hostRows.get(row.key) ?? row),
    ...row,
  });
  const allows = (action: SessionAction, row: SessionRow): boolean =>
    checkSessionAccess({ ...requester, action, row }).allowed;

  async function open(
    action: SessionAction,
    key: string,
  ): Promise<{ ours: AcpSessionRow } | { hosts: Row }> {
    const [ours, hosts] = [await findRow(source, key), hostRows.get(key)];
    if (ours && allows(action, merge(ours))) return { ours: merge(ours) };
    if (!ours && hosts && allows(action, hosts)) return { hosts };
    // The reason is worked out from the key alone, so it can give nothing away.
    const access = checkSessionAccess({ ...requester, action, row: { key } });
    const reason = access.allowed ? "" : ` ${access.reason}`;
    throw new SessionAccessError(`No session "${key}" is visible to this requester.${reason}`);
  }

  return {
    async list() {
      const ours = (await listRows(source)).map((row) => [row.key, merge(row)] as const);
      const rows = new Map<string, AcpSessionRow | Row>([...hostRows, ...ours]);
      return [...rows.values()].filter((row) => allows("list", row));
    },
    async status(key) {
      const found = await open("status", key);
      return "ours" in found ? found.ours : found.hosts;
    },
    async history(key) {
      const found = await open("history", key);
      if ("ours" in found) return source.history(found.ours);
      return host.history?.(found.hosts) ?? unsupported(key, "history");
    },
    async send(key, text) {
      const found = await open("send", key);
      if ("ours" in found) return source.send(found.ours, text);
      return host.send?.(found.hosts, text) ?? unsupported(key, "send");
    },
  };
}

function unsupported(key: string, action: SessionAction): never {
  throw new Error(
    `Session "${key}" is the host's own. Supply a "${action}" function with its rows.`,
  );
}
