import { readdirSync, readFileSync, statSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { z } from "zod";
import { errorCode, errorMessage } from "../../platform/errors.ts";
import { createPacer } from "../../platform/pace.ts";
import type { Emit } from "../events.ts";

export const FORMAT_VERSION = 1;
const MAX_BYTES = 65_536;
export const UNREADABLE = Symbol("unreadable");

export type Format<T> = { schema: z.ZodType<T>; maxBytes: number };

/** The format of a file of ours: small, and versioned. */
export function versioned<T>(schema: z.ZodType<T>): Format<T> {
  const error = `is not ${FORMAT_VERSION}, so a newer acpx-lifecycle may be needed`;
  const header = z.looseObject({ version: z.literal(FORMAT_VERSION, { error }) });
  const body = schema as z.ZodType<T, z.output<typeof header>>;
  return { schema: header.pipe(body), maxBytes: MAX_BYTES };
}

/** JSON files in a state directory. One that cannot be used is reported once, and left as it is. */
export class StateFiles {
  readonly #reported = new Set<string>();
  readonly #emit: Emit;

  constructor(emit: Emit) {
    this.#emit = emit;
  }

  read<T>(path: string, { schema, maxBytes }: Format<T>): T | undefined | typeof UNREADABLE {
    try {
      const stats = statSync(path);
      if (!stats.isFile()) throw new Error("it is not a regular file");
      if (stats.size > maxBytes) throw new Error(`it is larger than ${maxBytes} bytes`);
      return schema.parse(JSON.parse(readFileSync(path, "utf8")));
    } catch (error) {
      if (errorCode(error) === "ENOENT") return undefined;
      this.reportUnreadable(path, error);
      return UNREADABLE;
    }
  }

  /** Each usable `.json` file in a folder, by its path. */
  async readFolder<T>(folder: string, format: Format<T>): Promise<Map<string, T>> {
    const pace = createPacer();
    const found = new Map<string, T>();
    for (const path of entriesOf(folder).filter((entry) => entry.endsWith(".json"))) {
      const value = this.read(path, format);
      if (value !== undefined && value !== UNREADABLE) found.set(path, value);
      await pace();
    }
    return found;
  }

  async write(path: string, value: object): Promise<void> {
    const text = `${JSON.stringify({ version: FORMAT_VERSION, ...value }, undefined, 2)}\n`;
    if (Buffer.byteLength(text) > MAX_BYTES) {
      throw new Error(`a file of more than ${MAX_BYTES} bytes could not be read back`);
    }
    await makePrivateFolder(dirname(path));
    await writeFileAtomic(path, text, { mode: 0o600 });
  }

  reportUnreadable(path: string, error: unknown): void {
    if (this.#reported.has(path)) return;
    this.#reported.add(path);
    const reason = `${path} is ignored and kept: ${describe(error)}. Repair or remove it.`;
    this.#emit({ type: "problem", path, reason });
  }
}

export async function makePrivateFolder(path: string): Promise<void> {
  await mkdir(path, { recursive: true, mode: 0o700 });
}

/** The paths in a folder that may not exist yet. */
export function entriesOf(folder: string): string[] {
  try {
    return readdirSync(folder).map((name) => join(folder, name));
  } catch (error) {
    if (errorCode(error) === "ENOENT") return [];
    throw error;
  }
}

export function unwritable(stateDir: string, cause: unknown): Error {
  const remedy = "Free some space there or make it writable. No agent was started.";
  return new Error(`Cannot write to ${stateDir} (${errorMessage(cause)}). ${remedy}`, { cause });
}

function describe(error: unknown): string {
  // A syntax error quotes the file, which may hold a conversation.
  if (error instanceof SyntaxError) return "it is not valid JSON";
  if (!(error instanceof z.ZodError)) return errorMessage(error);
  return error.issues.map(({ path, message }) => `${path.join(".")} ${message}`).join("; ");
}
