/** Builds `dist/`: the library, the wrapper's bundle, and this platform's binary. */
import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { chmod, glob, readFile, rm, writeFile } from "node:fs/promises";
import { execa } from "execa";
import { buildBinary, planForThisMachine } from "./binary.ts";
import { bundleWrapper } from "./bundle.ts";

const STAMP = "dist/.built-from";
const SOURCES = [
  "{build,cli,controller,platform,plugin,visibility,wrapper}/**/*.ts",
  "{package,package-lock,tsconfig,build/tsconfig.dist}.json",
];

const sourceHash = await hashSources();
const isCurrent = existsSync(STAMP) && (await readFile(STAMP, "utf8")) === sourceHash;
if (!isCurrent || !process.argv.includes("--if-stale")) {
  await rm("dist", { recursive: true, force: true });
  await buildLibrary();
  // pkg changes the working directory while it runs, so nothing may run beside it.
  await buildBinary(await bundleWrapper(), planForThisMachine());
  await writeFile(STAMP, sourceHash);
}

async function buildLibrary(): Promise<void> {
  await execa({ preferLocal: true, stdio: "inherit" })`tsc --project build/tsconfig.dist.json`;
  await chmod("dist/cli/main.js", 0o755);
}

async function hashSources(): Promise<string> {
  const files: string[] = [];
  for await (const file of glob(SOURCES)) files.push(file);
  const hash = createHash("sha256").update(`${process.platform} ${process.arch}`);
  for (const file of files.sort()) hash.update(file).update(await readFile(file));
  return hash.digest("hex");
}
