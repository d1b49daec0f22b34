/** Builds `dist/`: the library with its dependencies, the plugin, the wrapper's bundle, and this platform's binary. */
import { createHash } from "node:crypto";
import { chmodSync, existsSync, globSync, readFileSync, rmSync, writeFileSync } from "node:fs";

const STAMP = "dist/.built-from";
const SOURCES = [
  "{acpx,build,cli,controller,conversations,exec,leases,mcp,operator,owners}/**/*.ts",
  "{platform,plugin,sessions,visibility,wrapper}/**/*.ts",
  "index.ts",
  "{package,package-lock,tsconfig,build/tsconfig.dist}.json",
];

const BINARY_STAMP = "dist/bin/.built-from";
/** Besides the bundle. The lockfile stands for Node, pkg and koffi's addon. */
const BINARY_SOURCES = ["{build,platform}/binary.ts", "build/{pkg,sign}.ts", "package-lock.json"];

const DEPENDENCIES_STAMP = "dist/node_modules/.built-from";
/** The last is there once fs-safe's native helper has been installed. */
const DEPENDENCIES_SOURCES = [
  "package-lock.json",
  "build/dependencies.ts",
  "node_modules/@openclaw/*/package.json",
];

await whenStale(DEPENDENCIES_STAMP, DEPENDENCIES_SOURCES, async () => {
  (await import("./dependencies.ts")).carryDependencies();
});
// The tools are imported only where they are needed: most runs find nothing to do.
await whenStale(STAMP, SOURCES, async () => {
  await buildLibrary();
  const { bundleExec, bundlePlugin, bundleReaper, bundleWrapper } = await import("./bundle.ts");
  const [bundle] = await Promise.all([
    bundleWrapper(),
    bundleReaper(),
    bundlePlugin(),
    bundleExec(),
  ]);
  await whenStale(BINARY_STAMP, [bundle, ...BINARY_SOURCES], async () => {
    const { buildBinary, planForThisMachine } = await import("./binary.ts");
    rmSync("dist/bin", { recursive: true, force: true });
    // pkg changes the working directory while it runs, so nothing may run beside it.
    await buildBinary(bundle, planForThisMachine());
  });
});

async function buildLibrary(): Promise<void> {
  const { execa } = await import("execa");
  for (const output of globSync("dist/!(bin|node_modules)")) rmSync(output, { recursive: true });
  await execa({ preferLocal: true, stdio: "inherit" })`tsc --project build/tsconfig.dist.json`;
  chmodSync("dist/cli/main.js", 0o755);
}

async function whenStale(
  stamp: string,
  sources: string[],
  build: () => Promise<void>,
): Promise<void> {
  const hash = createHash("sha256").update(`${process.platform} ${process.arch}`);
  for (const file of globSync(sources).sort()) hash.update(file).update(readFileSync(file));
  const digest = hash.digest("hex");
  const isCurrent = existsSync(stamp) && readFileSync(stamp, "utf8") === digest;
  if (isCurrent && process.argv.includes("--if-stale")) return;
  // A build that fails must not look current once the edit is undone.
  rmSync(stamp, { force: true });
  await build();
  writeFileSync(stamp, digest);
}
