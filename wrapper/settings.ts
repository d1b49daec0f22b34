import { join } from "node:path";
import { errorMessage } from "../platform/errors.ts";
import { HELP, parseArguments, USAGE, type Question } from "./arguments.ts";
import { fail, print } from "./output.ts";
import type { WrapperSettings } from "./protocol.ts";

/** Filled in by the build. */
declare const PACKAGE_VERSION: string;

/** Exits if the command line is wrong, or only asks a question. */
export async function readSettings(): Promise<WrapperSettings> {
  let asked: WrapperSettings | Question;
  try {
    asked = parseArguments(process.argv.slice(2));
  } catch (error) {
    fail(errorMessage(error).replaceAll("\n", " "), 2, USAGE);
  }
  if (typeof asked === "object") return asked;
  print(`${await answer(asked)}\n`);
  process.exit(0);
}

async function answer(question: Question): Promise<string> {
  if (question === "help") return HELP;
  if (question === "version") return PACKAGE_VERSION;
  if (process.getBuiltinModule("node:sea").isSea()) return process.execPath;

  const { findBinary } = await import("../platform/binary.ts");
  const binary = findBinary(join(import.meta.filename, "..", "..", ".."));
  if (binary) return binary.path;
  throw new Error(
    "no binary is installed for this machine. Reinstall with optional dependencies, or have " +
      `your client run ${JSON.stringify(process.execPath)} on ${JSON.stringify(import.meta.filename)}.`,
  );
}
