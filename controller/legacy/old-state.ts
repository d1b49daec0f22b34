import { existsSync, readFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { z } from "zod";
import { canonical, type State } from "../context.ts";
import { UNREADABLE } from "../state/files.ts";

const oldLeaseSchema = z.object({
  leaseId: z.string().min(1),
  gatewayInstanceId: z.string().min(1),
  sessionKey: z.string(),
  wrapperRoot: z.string(),
  wrapperPath: z.string(),
  rootPid: z.int(),
  state: z.enum(["open", "closing"]),
});
const wrappedLeaseSchema = z.object({ lease: oldLeaseSchema }).transform(({ lease }) => lease);
const LEASE_FILE = {
  schema: z.object({ version: z.literal(1), leases: z.array(z.unknown()) }),
  maxBytes: 64 * 1024 * 1024,
};

export type OldLease = z.infer<typeof oldLeaseSchema>;

/** Read only: the files stay as they are, so that the older release can be put back. */
export type OldState = {
  wrapperRoot: string;
  instanceId?: string;
  /** The unfinished ones. */
  leases: OldLease[];
};

export async function readOldState(state: State): Promise<OldState> {
  const root = gatewayStateDirOf(state);
  const wrapperRoot = canonical(join(root, "acpx"));
  const entries = await readEntries(state, join(root, "state", "openclaw.sqlite"));
  const file = state.files.read(join(wrapperRoot, "process-leases.json"), LEASE_FILE);

  const current = entries.find(
    ({ namespace, key }) => namespace === "gateway-instance" && key === "current",
  );
  const stored = [
    ...entries.filter(({ namespace }) => namespace === "process-leases").map(({ value }) => value),
    ...(file === UNREADABLE ? [] : (file?.leases ?? [])),
  ];
  return {
    wrapperRoot,
    instanceId:
      z.object({ instanceId: z.string().min(1) }).safeParse(current?.value).data?.instanceId ??
      readIdFile(state, join(root, "gateway-instance-id")),
    leases: stored.flatMap(
      (value) => oldLeaseSchema.or(wrappedLeaseSchema).safeParse(value).data ?? [],
    ),
  };
}

function gatewayStateDirOf({ settings, stateDir }: State): string {
  return settings.gatewayStateDir ?? (basename(stateDir) === "acpx" ? dirname(stateDir) : stateDir);
}

function readIdFile({ files }: State, path: string): string | undefined {
  try {
    return (existsSync(path) && readFileSync(path, "utf8").trim()) || undefined;
  } catch (error) {
    files.reportUnreadable(path, error);
    return undefined;
  }
}

type Entry = { namespace: unknown; key: unknown; value: unknown };

/** The database is OpenClaw's own. */
async function readEntries({ files }: State, path: string): Promise<Entry[]> {
  if (!existsSync(path)) return [];
  try {
    const { DatabaseSync } = await import("node:sqlite");
    // Even a read-only connection would create a journal beside a database that has none.
    const location = existsSync(`${path}-wal`) ? path : `${pathToFileURL(path).href}?immutable=1`;
    const database = new DatabaseSync(location, { readOnly: true });
    try {
      if (
        !database.prepare("SELECT 1 FROM sqlite_master WHERE name = 'plugin_state_entries'").get()
      ) {
        return [];
      }
      const query = `SELECT namespace, entry_key AS key, value_json FROM plugin_state_entries
                     WHERE plugin_id = 'acpx' AND json_valid(value_json)`;
      return database
        .prepare(query)
        .all()
        .map(({ namespace, key, value_json }) => ({
          namespace,
          key,
          value: JSON.parse(String(value_json)) as unknown,
        }));
    } finally {
      database.close();
    }
  } catch (error) {
    files.reportUnreadable(path, error);
    return [];
  }
}
