#!/usr/bin/env node
// Little is loaded until the command is known, since the start of `exec` is added to every program's.
import { assertSupportedNode } from "../platform/node-version.ts";

try {
  assertSupportedNode();
  if (process.argv[2] === "exec") await import("./exec-loader.ts");
  else await (await import("./program.ts")).runProgram();
} catch (error) {
  const [{ errorMessage }, { EXIT }, { warn }] = await Promise.all([
    import("../platform/errors.ts"),
    import("./exit.ts"),
    import("./print.ts"),
  ]);
  warn(errorMessage(error));
  process.exitCode = EXIT.failed;
}
