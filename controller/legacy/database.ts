import { existsSync } from "node:fs";
import type { DatabaseSync } from "node:sqlite";
import { pathToFileURL } from "node:url";
import type { StateFiles } from "../../leases/store/files.ts";

const FIND_TABLE = "SELECT 1 FROM sqlite_master WHERE name = 'plugin_state_entries'";
const READ_ENTRIES = `SELECT namespace, entry_key AS key, value_json FROM plugin_state_entries
                      WHERE plugin_id = 'acpx' AND json_valid(value_json)`;

export type Entry = { namespace: unknown; key: unknown; value: unknown };

/** What the official plugin stored in OpenClaw's own database. */
export async function readEntries(files: StateFiles, path: string): Promise<Entry[]> {
  if (!existsSync(path)) return [];
  let database: DatabaseSync | undefined;
  try {
    database = await openReadOnly(path);
    const rows = database.prepare(FIND_TABLE).get() ? database.prepare(READ_ENTRIES).all() : [];
    return rows.map(({ namespace, key, value_json }) => ({
      namespace,
      key,
      value: JSON.parse(String(value_json)) as unknown,
    }));
  } catch (error) {
    files.reportUnreadable(path, error);
    return [];
  } finally {
    database?.close();
  }
}

async function openReadOnly(path: string): Promise<DatabaseSync> {
  const { DatabaseSync } = await import("node:sqlite");
  const open = (location: string): DatabaseSync => new DatabaseSync(location, { readOnly: true });
  if (existsSync(`${path}-wal`)) return open(path);
  try {
    // Even a read-only connection would create a journal beside a database that has none.
    return open(`${pathToFileURL(path).href}?immutable=1`);
  } catch {
    // Early releases of Node 22 take no URI.
    return open(path);
  }
}
