import { existsSync } from "node:fs";
import { join, relative } from "node:path";
import { inPackage } from "../support/paths.ts";
import { runInSandbox } from "../support/sandbox.ts";
import { installFromNpm, modulesOf } from "./npm.ts";

export const OPENCLAW = join(modulesOf("openclaw"), "openclaw");

/** OpenClaw finishes its install at its first start, and an ordinary user could not write there. */
export async function installOpenClaw() {
  await installFromNpm("openclaw");
  if (!existsSync(join(OPENCLAW, ".openclaw-lifecycle-pending"))) return;
  const launcher = relative(inPackage(""), join(OPENCLAW, "openclaw.mjs"));
  if (!(await runInSandbox([launcher, "--version"], { asRoot: true }))) {
    throw new Error("OpenClaw could not finish its install.");
  }
}
