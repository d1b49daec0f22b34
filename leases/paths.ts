import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve, sep } from "node:path";
import * as z from "zod";

/** A shell would have done this, but not in a config file, nor after `=`. */
export function expandHome(path: string): string {
  return path === "~" || /^~[/\\]/.test(path) ? join(homedir(), path.slice(1)) : path;
}

/** A path as a user types it. */
export const typedPath = z
  .string()
  .min(1)
  .refine(
    (path) => !/^~[^/\\]+[/\\]/.test(path),
    'Expected a path: "~name/" may be that user\'s home or a folder here. Give the full path',
  );

export const path = typedPath.transform(expandHome);

/** State that is already in a folder named `~` stays in use until it is moved. */
export const statePath = typedPath.transform((typed) => {
  const hasState = (folder: string): boolean => existsSync(join(folder, "instance.json"));
  const meant = expandHome(typed);
  if (meant === typed || hasState(meant) || !hasState(typed)) return meant;
  process.emitWarning(
    `acpx-lifecycle: "${typed}" means ${meant}, but its state is in ${resolve(typed)}, and is used from there. ` +
      "Stop the host, and move that folder.",
  );
  return `.${sep}${typed}`;
});
