import { fileURLToPath } from "node:url";

export const inPackage = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
export const fixture = (name) => inPackage(`test/fixtures/${name}`);

export const WRAPPER = inPackage("dist/bin/acpx-wrapper");
export const CLI = inPackage("dist/cli/main.js");
