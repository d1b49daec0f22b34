#!/usr/bin/env node
import { errorMessage } from "../platform/errors.ts";
import { assertSupportedNode } from "../platform/node-version.ts";
import { EXIT, UsageError } from "./exit.ts";
import { warn } from "./print.ts";

try {
  assertSupportedNode();
  await (await import("./commands.ts")).runCommand();
} catch (error) {
  warn(errorMessage(error));
  process.exitCode = error instanceof UsageError ? EXIT.usage : EXIT.failed;
}
