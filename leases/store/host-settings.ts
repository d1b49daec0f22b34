/** A host's settings, left where a command that runs beside it, or after it, can obey them. */
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import * as z from "zod";
import { describeFailure, UNREADABLE, versioned } from "./files.ts";
import type { StateDir } from "./state-dir.ts";

const FORMAT = versioned(z.object({ settings: z.record(z.string(), z.unknown()) }));

/** `schema` picks the settings that the caller knows. */
export function readHostSettings<T>(state: StateDir, schema: z.ZodType<T>): T | undefined {
  const format = versioned(z.object({ settings: schema }));
  const stored = state.files.read(pathOf(state), format);
  return stored === UNREADABLE ? undefined : stored?.settings;
}

/** Keeps the settings that only another kind of host has. Never rejects. */
export async function saveHostSettings(state: StateDir, changes: object): Promise<void> {
  const path = pathOf(state);
  try {
    const stored = state.files.read(path, FORMAT);
    if (stored === UNREADABLE) return;
    const settings: unknown = JSON.parse(JSON.stringify({ ...stored?.settings, ...changes }));
    if (!isDeepStrictEqual(settings, stored?.settings)) await state.files.write(path, { settings });
  } catch (error) {
    const reason = `the command line will not know this host's settings: ${describeFailure(error)}`;
    state.emit({ type: "problem", path, reason });
  }
}

function pathOf({ path }: StateDir): string {
  return join(path, "settings.json");
}
