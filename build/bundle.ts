import { build } from "esbuild";
import manifest from "../package.json" with { type: "json" };

const BUNDLE = "dist/wrapper/acpx-wrapper.cjs";

/** One CommonJS file, which is both the binary's payload and a command for any recent Node. */
export async function bundleWrapper(): Promise<string> {
  await build({
    entryPoints: ["wrapper/main.ts"],
    outfile: BUNDLE,
    bundle: true,
    platform: "node",
    format: "cjs",
    target: "node22",
    banner: { js: "#!/usr/bin/env node" },
    define: {
      PACKAGE_VERSION: JSON.stringify(manifest.version),
      "import.meta.filename": "__filename",
    },
  });
  return BUNDLE;
}
