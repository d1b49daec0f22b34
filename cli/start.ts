import { errorMessage } from "../platform/errors.ts";
import { assertSupportedNode } from "../platform/node-version.ts";
import { EXIT } from "./exit.ts";
import { warn } from "./print.ts";

try {
  assertSupportedNode();
  await (await import("./program.ts")).runProgram();
} catch (error) {
  warn(errorMessage(error));
  process.exitCode = EXIT.failed;
}
