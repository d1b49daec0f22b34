/** Runs the tree suites without root, which hides faults. Arguments go to `node --test`. */
import { testInSandbox } from "./support/sandbox.ts";
import { FULL_MATRIX } from "./support/systems.ts";

const SUITES = [
  "test/wrapper/{trees,endings}.test.ts",
  "test/leases/*.test.ts",
  "test/controller/{trees,overkill,hardship,endings}.test.ts",
  "test/acpx/terminals.test.ts",
  "test/sessions/limits.test.ts",
  "test/exec/trees.test.ts",
  ...(FULL_MATRIX ? ["test/{sessions/hogs,cli/processes,exec/exec}.test.ts"] : []),
];

await testInSandbox(SUITES, { concurrency: 4, env: { FULL_MATRIX: process.env.FULL_MATRIX } });
