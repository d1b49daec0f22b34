/** Runs the tree suites without root, which hides faults. Arguments go to `node --test`. */
import { testInSandbox } from "./support/sandbox.ts";

const SUITES = [
  "test/wrapper/{trees,endings}.test.ts",
  "test/leases/*.test.ts",
  "test/controller/{trees,overkill,hardship,endings}.test.ts",
  "test/acpx/terminals.test.ts",
  "test/sessions/limits.test.ts",
];

await testInSandbox(SUITES, { concurrency: 4, env: { FULL_MATRIX: process.env.FULL_MATRIX } });
