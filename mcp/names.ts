/** A name for each server in `ps`. Of its arguments, which can hold secrets, only its script or package is used. */
import { existsSync } from "node:fs";
import { parse, resolve } from "node:path";
import { programOf, type Supervisor } from "../leases/internal.ts";
import type { SupervisedStdioParameters } from "./types.ts";

const RUNNER = /^(npx|npm|pnpm|yarn|bunx|bun|uvx|uv|pipx|node|tsx|deno|python[\d.]*)$/;
/** What can stand between a runner and its script or package, and takes no value. */
const PRELUDE = /^(-y|--yes|-q|--quiet|-u|-m|--|run|exec|dlx|x|tool|--[\w-]+=.*)$/;
const PACKAGE = /^(?:@(?<scope>[\w.-]+)\/)?(?<name>[a-z][\w.-]*)(?:[@=][\w.^~=-]+)?$/i;
/** A file or a folder with one of these names says nothing of its project. */
const COMMON = /^(index|main|__main__|server|cli|mcp|dist|build|src|lib|bin|out)$/;

const inUse = new WeakMap<Supervisor, Set<string>>();

/** Servers that would have the same name are numbered. Call `release` once the server has gone for good. */
export function claimName(parameters: SupervisedStdioParameters): { key: string; release(): void } {
  const { supervisor, key: given } = parameters;
  if (given !== undefined) return { key: given, release: () => undefined };
  const taken = inUse.get(supervisor) ?? new Set();
  const name = `mcp:${describeServer(parameters)}`;
  let key = name;
  for (let number = 2; taken.has(key); number++) key = `${name}-${number}`;
  inUse.set(supervisor, taken.add(key));
  return { key, release: () => taken.delete(key) };
}

function describeServer({ command, args = [], cwd = "" }: SupervisedStdioParameters): string {
  const program = parse(programOf([command])).base.replace(/\.(exe|cmd)$/i, "");
  const subject = RUNNER.test(program) ? args.find((word) => !PRELUDE.test(word)) : undefined;
  if (subject === undefined) return program;
  const script = resolve(cwd, subject);
  if (existsSync(script)) return nameOfScript(script);
  const { scope, name = program } = PACKAGE.exec(subject)?.groups ?? {};
  return scope && COMMON.test(name) ? scope : name;
}

function nameOfScript(path: string): string {
  const { dir, name, root } = parse(path);
  return COMMON.test(name) && dir !== root ? nameOfScript(dir) : name;
}
