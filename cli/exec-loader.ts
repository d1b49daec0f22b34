/**
 * Runs `exec`'s bundle with the code that V8 compiled on an earlier run, which saves as long as Node takes
 * to start. Node's own cache keeps only what is compiled before a script begins.
 */

// An `import` of a built-in module would load all of its parts.
const fs = process.getBuiltinModule("node:fs");
const { createRequire } = process.getBuiltinModule("node:module");
const paths = process.getBuiltinModule("node:path");
const { Script } = process.getBuiltinModule("node:vm");

/** What the bundle is given: the addon that an earlier run found, or the means to keep that and its code. */
export type Loader = { addon?: string; saveCache?: (addon: string | undefined) => void };

/** The first line of the cache. V8's bytes follow it. */
type Header = { version: 1; stamp: string; addon?: string };

const bundle = paths.join(import.meta.dirname, "exec.cjs");
const { ino, size, ctimeMs } = fs.statSync(bundle);
const stamp = `${bundle} ${ino} ${size} ${ctimeMs}`;
const { XDG_CACHE_HOME = "", HOME = "", LOCALAPPDATA = "" } = process.env;
const folder = [XDG_CACHE_HOME, LOCALAPPDATA, paths.join(HOME, ".cache")].find((each) =>
  paths.isAbsolute(each),
);
const path =
  folder && paths.join(folder, "acpx-lifecycle", `exec-${process.version}-${process.arch}`);

const { addon, cachedData } = readCache() ?? {};
const script = new Script(fs.readFileSync(bundle, "latin1"), { filename: bundle, cachedData });
const loader: Loader = {
  addon,
  saveCache: cachedData && !script.cachedDataRejected ? undefined : saveCache,
};
const run = script.runInThisContext() as (...parameters: unknown[]) => void;
run(createRequire(bundle), bundle, loader);

/** The cache is code, so root must never run another user's. */
function readCache(): (Header & { cachedData: Buffer }) | undefined {
  try {
    if (!path || !isOwn(path) || !isOwn(paths.dirname(path))) return undefined;
    const bytes = fs.readFileSync(path);
    const end = bytes.indexOf("\n");
    const header = JSON.parse(bytes.toString("utf8", 0, end)) as Header;
    return header.stamp === stamp ? { ...header, cachedData: bytes.subarray(end + 1) } : undefined;
  } catch {
    return undefined;
  }
}

function saveCache(addon: string | undefined): void {
  if (!path || (process.geteuid?.() === 0 && !isOwn(path))) return;
  const header: Header = { version: 1, stamp, addon };
  const bytes = Buffer.concat([
    Buffer.from(`${JSON.stringify(header)}\n`),
    script.createCachedData(),
  ]);
  const draft = `${path}.${process.pid}`;
  try {
    fs.mkdirSync(paths.dirname(path), { recursive: true, mode: 0o700 });
    fs.writeFileSync(draft, bytes, { mode: 0o600, flush: true });
    fs.renameSync(draft, path);
  } catch {
    // With no cache, the next start is only slower.
    if (fs.existsSync(draft)) fs.rmSync(draft);
  }
}

/** Whether a file is this user's, or else the nearest folder above it that exists. */
function isOwn(file: string): boolean {
  if (!fs.existsSync(file)) return paths.dirname(file) !== file && isOwn(paths.dirname(file));
  const { uid } = fs.statSync(file);
  return uid === (process.geteuid?.() ?? uid);
}
