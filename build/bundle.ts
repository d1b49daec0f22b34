import { readFile } from "node:fs/promises";
import { relative, resolve } from "node:path";
import { build, type BuildOptions, type Plugin } from "esbuild";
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

/** Loading the library's hundreds of modules would take longer than all else that `exec` does. */
export async function bundleExec(): Promise<void> {
  await build({
    ...ONE_SCRIPT,
    ...{ entryPoints: ["cli/exec.ts"], outfile: "dist/cli/exec.cjs", format: "iife", minify: true },
    // `cli/exec-loader.ts` calls this function, and reads its text as ASCII.
    banner: { js: "(function (require, __filename, loader) {" },
    footer: { js: "})" },
    plugins: [insidePackage],
  });
}

/** This bundle knows where it lies, so it needs neither the search for the package nor the check against bundling. */
const insidePackage: Plugin = {
  name: "inside-package",
  setup(bundler) {
    bundler.onLoad({ filter: /not-bundled\.ts$/ }, () => ({ contents: "" }));
    bundler.onLoad({ filter: /start.package\.ts$/ }, () => ({
      contents: 'export const PACKAGE = require("node:path").join(__filename, "..", "..", "..");',
    }));
    // A module of which nothing is used would still build its schemas.
    bundler.onResolve({ filter: /^\..*(?:spawn.\w+|supervisor)\.ts$/ }, ({ path, resolveDir }) => ({
      path: resolve(resolveDir, path),
      sideEffects: false,
    }));
  },
};

const PLUGIN: BuildOptions = {
  ...{ bundle: true, platform: "node", format: "esm", target: "node22", splitting: true },
  entryPoints: ["plugin/index.ts"],
};

/** A few files, since OpenClaw pays for each at every command. Each loads when it is first needed. */
export async function bundlePlugin(): Promise<void> {
  // Some dependencies are CommonJS.
  const banner = { js: BANNER };
  await build({ ...PLUGIN, outdir: "dist/plugin", banner, plugins: [asInstalled] });
}

/** For a registry's package, which is to be small: the plugin imports the library that lies beside it. */
export async function bundlePluginAlone(outdir: string): Promise<void> {
  await build({ ...PLUGIN, outdir, packages: "external", plugins: [withoutLibrary] });
}

const withoutLibrary: Plugin = {
  name: "without-library",
  setup(bundler) {
    bundler.onResolve({ filter: /^\.\.\// }, ({ path }) => ({
      path: path.replace(/\.ts$/, ".js"),
      external: true,
    }));
  },
};

const BANNER =
  'const require = process.getBuiltinModule("node:module").createRequire(import.meta.url), __filename = import.meta.filename;';

/** Gives each module the `import.meta.url` of its file in the installed `dist/`. */
const asInstalled: Plugin = {
  name: "as-installed",
  setup(bundler) {
    bundler.onLoad({ filter: /\.[jt]s$/ }, async ({ path }) => {
      const source = await readFile(path, "utf8");
      const file = JSON.stringify(`dist/${relative(".", path).replace(/\.ts$/, ".js")}`);
      const code = source.replace(
        /import\.meta\.(url|filename)\b(?!`)/g,
        `installedAt(${file}).$1`,
      );
      if (code === source) return undefined;
      const helper = `import { installedAt } from ${JSON.stringify(resolve("plugin/package-root.ts"))};`;
      return { contents: `${code}\n${helper}`, loader: "default" };
    });
  },
};
