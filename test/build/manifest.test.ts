import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { inPackage } from "../support/paths.ts";

/** A bundled package's own optional dependencies are never fetched, so the tarball repeats them. */
test("the package asks for the very helpers that its bundled fs-safe loads", () => {
  const { packages } = JSON.parse(readFileSync(inPackage("package-lock.json"), "utf8"));
  const helpersOf = (path) =>
    Object.entries(packages[path].optionalDependencies).filter(([name]) => /fs-safe/.test(name));
  assert.notDeepEqual(helpersOf(""), []);
  assert.deepEqual(helpersOf(""), helpersOf("node_modules/@openclaw/fs-safe"));
});
