/**
 * A user's state directories share one copy of the binary, by hard links. A symbolic link in the
 * temporary folder says where a copy is. The package's own file is never linked: an upgrade could
 * write to that, and a `chown -R` of a state directory would reach it.
 */
import { link, lstat, readlink, rename, symlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { removeFile } from "../store/files.ts";

/** Gives `draft` the bytes that `to` is to have. False if no copy of this user's can be linked. */
export async function linkCopy(to: string, draft: string, size: number): Promise<boolean> {
  const pointer = pointerTo(to);
  try {
    if ((await lstat(pointer)).uid !== process.geteuid?.()) return false;
    await link(await readlink(pointer), draft);
    const copy = await lstat(draft);
    const isOwn = copy.uid === process.geteuid() && (copy.mode & 0o777) === 0o700;
    if (isOwn && copy.isFile() && copy.size === size) return true;
  } catch {
    // It has been removed, or is on another file system.
  }
  await removeFile(draft);
  return false;
}

/** Never rejects, since the next host can make a copy of its own. */
export async function offerCopy(path: string): Promise<void> {
  if (!process.geteuid) return;
  const [pointer, draft] = [pointerTo(path), `${pointerTo(path)}.${process.pid}`];
  await symlink(path, draft)
    .then(() => rename(draft, pointer))
    .catch(() => removeFile(draft))
    .catch(() => undefined);
}

/** A copy's folder is named by its build. */
function pointerTo(copy: string): string {
  return join(tmpdir(), `acpx-lifecycle-${process.geteuid?.()}-${basename(dirname(copy))}`);
}
