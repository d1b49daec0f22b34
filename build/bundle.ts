import { build, type BuildOptions } from "esbuild";
import manifest from "../package.json" with { type: "json" };

const BUNDLE = "dist/wrapper/acpx-wrapper.cjs";

const ONE_SCRIPT: BuildOptions = {
  bundle: true,
  platform: "node",
  format: "cjs",
  target: "node22",
  define: {
    PACKAGE_VERSION: JSON.stringify(manifest.version),
    "import.meta.filename": "__filename",
  },
};

/** One CommonJS file, which is both the binary's payload and a command for any recent Node. */
export async function bundleWrapper(): Promise<string> {
  const banner = { js: "#!/usr/bin/env node" };
  await build({ ...ONE_SCRIPT, entryPoints: ["wrapper/main.ts"], outfile: BUNDLE, banner });
  return BUNDLE;
}

/** It is copied to the state directory, since the package may be gone by the time it is needed. */
export async function bundleReaper(): Promise<void> {
  const outfile = "dist/leases/reaper.cjs";
  await build({ ...ONE_SCRIPT, entryPoints: ["leases/watchdog/reaper.ts"], outfile, minify: true });
}
