import { existsSync, readdirSync, readFileSync, statSync, unlinkSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import writeFileAtomic from "write-file-atomic";
import * as z from "zod";
import { retryWhileBusy } from "../../platform/busy-file.ts";
import { errorCode, errorMessage } from "../../platform/errors.ts";
import { createPacer } from "../../platform/pace.ts";
import type { Emit } from "../events.ts";

const FORMAT_VERSION = 1;
const MAX_BYTES = 65_536;
/** Each holds a file descriptor while it is written. */
const WRITES_AT_ONCE = 32;
export const UNREADABLE = Symbol("unreadable");

const NOT_A_FOLDER = "a file is where a folder should be";
const NO_DESCRIPTOR = "no file descriptor is free";
const NO_LINKS = "its file system has no hard links";
const CAUSES: Record<string, string | undefined> = {
  ENOSPC: "the disk is full",
  EDQUOT: "the disk quota is used up",
  EROFS: "the disk is read-only",
  ENOTDIR: NOT_A_FOLDER,
  EEXIST: NOT_A_FOLDER,
  EAGAIN: "the limit on processes is reached",
  EMFILE: NO_DESCRIPTOR,
  ENFILE: NO_DESCRIPTOR,
};

export type Format<T> = {
  schema: z.ZodType<T>;
  maxBytes: number;
  /** Takes what the schema needs from a larger file, which is otherwise unusable. */
  skim?: (path: string) => unknown;
};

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

  read<T>(path: string, { schema, maxBytes, skim }: Format<T>): T | undefined | typeof UNREADABLE {
    try {
      const stats = statSync(path, { throwIfNoEntry: false });
      if (!stats) return undefined;
      if (!stats.isFile()) throw new Error("it is not a regular file");
      if (stats.size > maxBytes && skim) return schema.parse(skim(path));
      if (stats.size > maxBytes) throw new Error(`it is larger than ${maxBytes} bytes`);
      return schema.parse(JSON.parse(readFileSync(path, "utf8")));
    } catch (error) {
      if (isAbsent(error)) return undefined;
      // That says nothing about the file.
      if (causeOf(error) === NO_DESCRIPTOR) throw error;
      this.reportUnreadable(path, error);
      return UNREADABLE;
    }
  }

  /** Each usable `.json` file in a folder, by its path. `skip` is given the rest of each name. */
  async readFolder<T>(
    folder: string,
    format: Format<T>,
    skip?: (name: string) => boolean,
  ): Promise<Map<string, T>> {
    const pace = createPacer();
    const found = new Map<string, T>();
    for (const name of namesIn(folder)) {
      if (!name.endsWith(".json") || skip?.(basename(name, ".json"))) continue;
      const path = join(folder, name);
      const value = this.read(path, format);
      if (value !== undefined && value !== UNREADABLE) found.set(path, value);
      await pace();
    }
    return found;
  }

  async write(path: string, value: object): Promise<void> {
    const text = serialize(value);
    await makePrivateFolder(dirname(path));
    await retryWhileBusy(() => writeFileAtomic(path, text, { mode: 0o600 }));
  }

  reportUnreadable(path: string, error: unknown): void {
    if (this.#reported.has(path)) return;
    this.#reported.add(path);
    const reason = `${path} is ignored and kept: ${describe(error)}. Repair or remove it.`;
    this.#emit({ type: "problem", path, reason });
  }
}

export function serialize(value: object): string {
  const text = `${JSON.stringify({ version: FORMAT_VERSION, ...value }, undefined, 2)}\n`;
  if (Buffer.byteLength(text) <= MAX_BYTES) return text;
  throw new Error(`a file of more than ${MAX_BYTES} bytes could not be read back`);
}

export async function removeFile(path: string): Promise<void> {
  try {
    await retryWhileBusy(() => Promise.resolve(path).then(unlinkSync));
  } catch (error) {
    if (!isAbsent(error)) throw error;
  }
}

/** A recursive mkdir reports a full or read-only disk as ENOENT, and never ends under `/proc`. */
export async function makePrivateFolder(path: string, makesParents = true): Promise<void> {
  await mkdir(path, { mode: 0o700 }).catch(async (error: unknown) => {
    if (existsSync(path) && statSync(path).isDirectory()) return;
    if (errorCode(error) !== "ENOENT" || !makesParents || dirname(path) === path) throw error;
    await makePrivateFolder(dirname(path));
    await makePrivateFolder(path, false);
  });
}

/** The names in a folder that may not exist yet. */
export function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder);
  } catch (error) {
    if (isAbsent(error)) return [];
    throw error;
  }
}

export function unwritable(stateDir: string, cause: unknown): Error {
  const remedy =
    causeOf(cause) === NO_DESCRIPTOR
      ? 'Close some sessions, or raise "ulimit -n".'
      : causeOf(cause) === NO_LINKS
        ? "Choose a stateDir on another one."
        : "Free some space there or make it a writable folder.";
  const message = `Cannot write to ${stateDir} (${describeFailure(cause)}). ${remedy}`;
  return new Error(`${message} No agent was started.`, { cause });
}

/** A failed system call, in plain words first. */
export function describeFailure(error: unknown): string {
  return [causeOf(error), errorMessage(error)].filter(Boolean).join(": ");
}

export function causeOf(error: unknown): string | undefined {
  const isLink = (error as NodeJS.ErrnoException | undefined)?.syscall === "link";
  return CAUSES[errorCode(error) ?? ""] ?? (isLink ? NO_LINKS : undefined);
}

function isAbsent(error: unknown): boolean {
  return errorCode(error) === "ENOENT" || errorCode(error) === "ENOTDIR";
}

function describe(error: unknown): string {
  // A syntax error quotes the file, which may hold a conversation.
  if (error instanceof SyntaxError) return "it is not valid JSON";
  if (!(error instanceof z.ZodError)) return errorMessage(error);
  return error.issues.map(({ path, message }) => `${path.join(".")} ${message}`).join("; ");
}

export async function inBatches<T, R>(items: T[], write: (item: T) => Promise<R>): Promise<R[]> {
  const results: R[] = [];
  for (let start = 0; start < items.length; start += WRITES_AT_ONCE) {
    results.push(...(await Promise.all(items.slice(start, start + WRITES_AT_ONCE).map(write))));
  }
  return results;
}
