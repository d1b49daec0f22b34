import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { makePrivateFolder, type StateDir } from "../leases/internal.ts";
import { retryWhileBusy } from "../platform/busy-file.ts";

type Entry = { day: Date; id: string; sessionKey: string; reason: string };
type Stored = { acpx?: { reset_on_next_ensure?: boolean; session_options?: { env?: object } } };

/** Copies of ACPX's records. Each resumes if it is copied back over its session's file. */
export class Archive {
  readonly #state: StateDir;

  constructor(state: StateDir) {
    this.#state = state;
  }

  /** Resolves to the copy's path. An existing copy stays as it is. */
  async keep(source: string, { day, id, sessionKey, reason }: Entry): Promise<string> {
    const path = join(this.#state.path, "archive", `${day.toISOString().slice(0, 10)}-${id}.json`);
    if (existsSync(path)) return path;
    await copy(source, path);
    this.#state.emit({ type: "archived", sessionKey, path, reason });
    return path;
  }

  /** Overwrites the copy of the session's previous discard. */
  async keepDiscarded(source: string, sessionKey: string, reason: string): Promise<void> {
    const path = this.#discardedPathOf(source);
    await copy(source, path);
    this.#state.emit({ type: "archived", sessionKey, path, reason });
  }

  /** Some copies still have the mark of their discard. A record that is the same as its copy was copied back. */
  async holdsCopyOf(source: string): Promise<boolean> {
    const path = this.#discardedPathOf(source);
    return existsSync(path) && (await readFile(path)).equals(await readFile(source));
  }

  #discardedPathOf(source: string): string {
    return join(this.#state.path, "archive", "discarded", basename(source));
  }
}

/** Without the mark of a discard, and without the session's variables, which can be secrets. */
async function copy(source: string, path: string): Promise<void> {
  let content: Buffer | string = await readFile(source);
  try {
    const record = JSON.parse(content.toString()) as Stored;
    if (record.acpx?.session_options?.env ?? record.acpx?.reset_on_next_ensure) {
      delete record.acpx.reset_on_next_ensure;
      delete record.acpx.session_options?.env;
      content = `${JSON.stringify(record, undefined, 2)}\n`;
    }
  } catch {
    // A damaged record is kept as it is.
  }
  await makePrivateFolder(dirname(path));
  await retryWhileBusy(() => writeFileAtomic(path, content, { mode: 0o600 }));
}
