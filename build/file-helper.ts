/**
 * ACPX confines an agent's file access through fs-safe, which is weaker without its native helper.
 * npm on Node 20 leaves that helper out, so npm runs once more, on the Node that it has installed.
 */
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import manifest from "../package.json" with { type: "json" };

/** The flags also undo those that `npm pack --dry-run` or `npm install --global` hands down. */
const INSTALL =
  "install --prefix=. --no-global --no-dry-run --no-save --ignore-scripts " +
  "--include=dev --include=optional --no-audit --no-fund --loglevel=error";

const npm = process.env.npm_execpath;
if (npm && lacksHelper()) {
  spawnSync(process.execPath, [npm, ...INSTALL.split(" ")], { stdio: ["ignore", 2, 2] });
}
if (lacksHelper()) {
  console.warn(
    "The native helper of @openclaw/fs-safe could not be installed, so a tarball packed here " +
      "would lack it. Check that your npm registry has it for this platform.",
  );
}

function lacksHelper(): boolean {
  const fitting = Object.keys(manifest.optionalDependencies).filter((name) =>
    name.startsWith(`@openclaw/fs-safe-${process.platform}-${process.arch}`),
  );
  return fitting.length > 0 && !fitting.some((name) => existsSync(`node_modules/${name}`));
}
