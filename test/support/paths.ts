import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

// The tests start hundreds of hosts, and each would compile ACPX anew.
process.env.NODE_COMPILE_CACHE ??= join(
  tmpdir(),
  `acpx-lifecycle-tests-${process.getuid?.() ?? ""}`,
);

export const inPackage = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
export const fixture = (name) => inPackage(`test/fixtures/${name}`);

export const WRAPPER = inPackage("dist/bin/acpx-wrapper");
export const CLI = inPackage("dist/cli/main.js");
