import { createRequire } from "node:module";
import { dirname } from "node:path";

/** Where this package is installed. */
export const PACKAGE = dirname(
  createRequire(import.meta.url).resolve("acpx-lifecycle/package.json"),
);
