/** An ESLint rule against import cycles. Unlike the usual one, it counts imports of types too. */
import { readFileSync } from "node:fs";
import { dirname, relative, resolve } from "node:path";
import ts from "typescript";

/** @type {Map<string, string[]>} */
const known = new Map();

/** @param {string} file */
function importsOf(file) {
  const imports =
    known.get(file) ??
    ts
      .preProcessFile(readFileSync(file, "utf8"))
      .importedFiles.filter(({ fileName }) => /^\..*\.ts$/.test(fileName))
      .map(({ fileName }) => resolve(dirname(file), fileName));
  known.set(file, imports);
  return imports;
}

/**
 * The shortest way from a file back to itself.
 * @param {string} start
 */
function findCycle(start) {
  const routes = new Map([[start, [start]]]);
  for (const [file, route] of routes) {
    for (const next of importsOf(file)) {
      if (next === start) return route;
      if (!routes.has(next)) routes.set(next, [...route, next]);
    }
  }
  return undefined;
}

/** @type {import("eslint").Rule.RuleModule} */
export const noCycle = {
  create: (context) => ({
    Program(node) {
      const cycle = findCycle(context.filename)?.map((file) => relative(context.cwd, file));
      if (cycle) context.report({ node, message: `Import cycle: ${cycle.join(" → ")}.` });
    },
  }),
};
