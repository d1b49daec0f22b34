/** pkg's simple mode. Its command line would pick the "enhanced" one, where `node` is the binary again. */
import childProcess from "node:child_process";
import { promisify } from "node:util";

/**
 * V8 spends a tenth of Node's start on a new seed for its hash tables, which guards a server against
 * keys that are chosen to collide. Under any flag of V8's, Node compiles its own modules afresh, and
 * only on Linux does the wrapper load so few of them that it gains.
 */
export function v8FlagsOn(platform: string): string[] {
  return platform === "linux" ? ["--no-rehash-snapshot"] : [];
}

// V8 rejects a code cache that was made under other flags, and pkg gives none to the Node that makes it.
const { execFile } = childProcess;
const withFlags = (file: string, args: string[], options?: object): Promise<unknown> => {
  const flags = args[0] === "--experimental-sea-config" ? v8FlagsOn(process.platform) : [];
  return promisify(execFile)(file, [...flags, ...args], options);
};
childProcess.execFile = Object.assign(execFile.bind(null), {
  [promisify.custom]: withFlags,
});
const pkg = await import("@yao-pkg/pkg/lib-es5/sea.js");
childProcess.execFile = execFile;

export const buildSea = pkg.default.default;
