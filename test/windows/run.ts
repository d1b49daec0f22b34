/** Runs the Windows suites: natively on Windows, and under Wine on Linux. */
import { execa } from "execa";
import { FULL_MATRIX } from "../support/systems.ts";
import { runUnderWine } from "./wine.ts";

/** Wine is slow, so there a short pass stands for the rest. */
const SUITES =
  FULL_MATRIX || process.platform === "win32" ? "*" : "{wrapper,controller,supervisor}";

const given = process.argv.slice(2);
const NODE_ARGUMENTS = [
  "--test",
  "--test-concurrency=1",
  "--test-timeout=600000",
  "--test-reporter=spec",
  ...given,
  ...(given.some((word) => word.endsWith(".suite.ts")) ? [] : [`test/windows/${SUITES}.suite.ts`]),
];

if (process.platform === "win32") {
  const { failed } = await execa(process.execPath, NODE_ARGUMENTS, {
    stdio: "inherit",
    reject: false,
  });
  process.exitCode = failed ? 1 : 0;
} else if (process.platform === "linux" && process.arch === "x64") {
  process.exitCode = (await runUnderWine(NODE_ARGUMENTS)) ? 0 : 1;
} else {
  console.error(
    "The Windows suites need Windows, or x64 Linux for Wine. Run them on one of those.",
  );
  process.exitCode = 1;
}
