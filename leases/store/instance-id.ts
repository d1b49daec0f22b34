import { randomUUID } from "node:crypto";
import { link } from "node:fs/promises";
import { join } from "node:path";
import * as z from "zod";
import { retryWhileBusy } from "../../platform/busy-file.ts";
import { errorCode } from "../../platform/errors.ts";
import { removeFile, UNREADABLE, versioned } from "./files.ts";
import type { StateDir } from "./state-dir.ts";

/** It has to fit in every lease, and in an environment variable. */
const instanceIdSchema = z.string().regex(/^[!-~]{1,200}$/, "is not an instance id");

const FORMAT = versioned(z.object({ gatewayInstanceId: instanceIdSchema }));
const MAX_FILES = 10;

/** The id that this installation has, or would be given. Writes nothing. */
export async function peekInstanceId(state: StateDir): Promise<string> {
  return locate(state).id ?? (await idInLeases(state)) ?? randomUUID();
}

/** The first process to link its file into place wins, and every other one reads that file. */
export async function claimInstanceId(state: StateDir, wanted?: string): Promise<string> {
  const { path, id } = locate(state);
  if (id !== undefined) return id;

  const draft = `${path}.${randomUUID()}`;
  await state.files.write(draft, {
    gatewayInstanceId: (await idInLeases(state)) ?? wanted ?? randomUUID(),
  });
  try {
    await retryWhileBusy(() => link(draft, path));
  } catch (error) {
    if (errorCode(error) !== "EEXIST") throw error;
  } finally {
    await removeFile(draft);
  }
  const claimed = locate(state).id;
  if (claimed === undefined) throw new Error(`${path} exists but cannot be read`);
  return claimed;
}

/** An unreadable file is kept, and the next name takes over from it, even once it is removed. */
function locate({ path: stateDir, files }: StateDir): { path: string; id?: string } {
  let free: string | undefined;
  for (let attempt = 1; attempt <= MAX_FILES; attempt++) {
    const path = join(stateDir, attempt === 1 ? "instance.json" : `instance.${attempt}.json`);
    const stored = files.read(path, FORMAT);
    if (stored === undefined) free ??= path;
    else if (stored !== UNREADABLE) return { path, id: stored.gatewayInstanceId };
  }
  if (free !== undefined) return { path: free };
  throw new Error(`Cannot read ${stateDir}. Check that it is a folder, and that you own it.`);
}

/** If the id's file was lost, the leases that it issued must stay its own. */
async function idInLeases({ leases, wrapperRoot }: StateDir): Promise<string | undefined> {
  const issuedHere = (await leases.all()).filter((lease) => lease.wrapperRoot === wrapperRoot);
  return issuedHere.at(-1)?.gatewayInstanceId;
}
