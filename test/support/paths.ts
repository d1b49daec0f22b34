import { fileURLToPath } from "node:url";

// Every suite loads this file. Only the guest's cgroups are for tests to use, never this machine's.
process.env.ACPX_LIFECYCLE_CGROUPS = "off";

export const inPackage = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
export const fixture = (name) => inPackage(`test/fixtures/${name}`);

export const WRAPPER = inPackage("dist/bin/acpx-wrapper");
export const CLI = inPackage("dist/cli/main.js");

// Nor may a test find what this user has run under `exec`, or add to it.
process.env.XDG_STATE_HOME = "/nonexistent";
