/** Keeps copies of a user's settings in the Gateway's home for an agent. A list there says which files are ours. */
import { existsSync, lstatSync, readFileSync, statSync } from "node:fs";
import { cp, readFile, rm, rmdir } from "node:fs/promises";
import { basename, dirname, join, relative, sep } from "node:path";
import writeFileAtomic from "write-file-atomic";
import * as z from "zod";
import { canonical } from "../leases/internal.ts";

const LIST = "acpx-lifecycle-copies.json";
const FORMAT = z.object({ version: z.literal(1), paths: z.array(z.string()) });

/** Brings the copies of these files and folders up to date. What the user has deleted goes. */
export async function updateCopies(names: string[], from: string, to: string): Promise<void> {
  const isFolder = (path: string): boolean | undefined =>
    existsSync(path) ? statSync(path).isDirectory() : undefined;
  const listed = await readList(to);
  await remove(
    listed.filter((path) => isFolder(join(from, path)) !== isFolder(join(to, path))),
    to,
  );
  const paths: string[] = [];
  for (const name of names) paths.push(...(await copy(name, from, to)));
  await writeFileAtomic(join(to, LIST), JSON.stringify({ version: 1, paths }), { mode: 0o600 });
}

export async function removeCopies(home: string): Promise<void> {
  await remove(await readList(home), home);
  await rm(join(home, LIST), { force: true });
}

/** Resolves to the paths that it copied. The agent keeps folders of its own among the user's, with a dot before their names. */
export async function copy(name: string, from: string, to: string): Promise<string[]> {
  const source = join(from, name);
  if (!existsSync(source) || canonical(source) === canonical(join(to, name))) return [];
  const paths: string[] = [];
  function filter(path: string): boolean {
    const isCopied = existsSync(path) && (path === source || !basename(path).startsWith("."));
    if (isCopied) paths.push(relative(from, path));
    // Another agent may be reading the copy, so it is replaced only if it differs.
    return isCopied && !haveSameBytes(path, join(to, relative(from, path)));
  }
  await cp(source, join(to, name), { recursive: true, dereference: true, filter });
  return paths;
}

function haveSameBytes(source: string, copy: string): boolean {
  const isFile = (path: string): boolean => existsSync(path) && statSync(path).isFile();
  return isFile(source) && isFile(copy) && readFileSync(source).equals(readFileSync(copy));
}

/** A folder stays if it holds a file of someone else's. Nothing is removed through a link. */
async function remove(paths: string[], home: string): Promise<void> {
  for (const path of paths
    .toSorted()
    .reverse()
    .map((each) => join(home, each))) {
    const stats = existsSync(path) ? lstatSync(path) : undefined;
    if (!stats || !(canonical(dirname(path)) + sep).startsWith(canonical(home) + sep)) continue;
    if (stats.isDirectory()) await rmdir(path).catch(() => undefined);
    else if (stats.isFile()) await rm(path);
  }
}

/** With no list that can be read, no file is known to be ours. */
function readList(home: string): Promise<string[]> {
  return readFile(join(home, LIST), "utf8")
    .then((text) => FORMAT.parse(JSON.parse(text)).paths)
    .catch(() => []);
}
