import { existsSync } from "node:fs";
import { copyFile, readFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { makePrivateFolder, type StateDir } from "../../leases/internal.ts";
import { retryWhileBusy } from "../../platform/busy-file.ts";

type Entry = { day: Date; id: string; sessionKey: string; reason: string };

/** Copies of ACPX's records. Each resumes if it is copied back over its session's file. */
export class Archive {
  readonly #state: StateDir;

  constructor(state: StateDir) {
    this.#state = state;
  }

  /** Resolves to the copy's path. One that is there already stays as it is. */
  async keep(source: string, { day, id, sessionKey, reason }: Entry): Promise<string> {
    const path = join(this.#state.path, "archive", `${day.toISOString().slice(0, 10)}-${id}.json`);
    if (existsSync(path)) return path;
    await makePrivateFolder(dirname(path));
    await retryWhileBusy(() => copyFile(source, path));
    this.#state.emit({ type: "archived", sessionKey, path, reason });
    return path;
  }

  /** Without the mark of its discard, and in place of the session's last. */
  async keepDiscarded(source: string, sessionKey: string, reason: string): Promise<void> {
    const path = this.#discardedPathOf(source);
    const record = JSON.parse(await readFile(source, "utf8")) as { acpx?: Record<string, unknown> };
    delete record.acpx?.reset_on_next_ensure;
    await makePrivateFolder(dirname(path));
    const text = `${JSON.stringify(record, undefined, 2)}\n`;
    await retryWhileBusy(() => writeFileAtomic(path, text, { mode: 0o600 }));
    this.#state.emit({ type: "archived", sessionKey, path, reason });
  }

  /** Some copies still have that mark. A record that is the same as its copy was copied back. */
  async holdsCopyOf(source: string): Promise<boolean> {
    const path = this.#discardedPathOf(source);
    return existsSync(path) && (await readFile(path)).equals(await readFile(source));
  }

  #discardedPathOf(source: string): string {
    return join(this.#state.path, "archive", "discarded", basename(source));
  }
}
