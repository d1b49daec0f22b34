/** `acpx-lifecycle exec`. It is built into one script, since its start is added to every command's. */
import { begin, execStateDir } from "../exec/begin.ts";
import { exitWith } from "../platform/exit.ts";
import { findAddon, preferAddon } from "../platform/koffi.ts";
import { setOwnName } from "../platform/own-name.ts";
import { keepStderrPlain } from "../platform/stderr.ts";
import type { ExitStatus } from "../platform/types.ts";
import type { Loader } from "./exec-loader.ts";

declare const loader: Loader;

async function main(args: string[]): Promise<ExitStatus> {
  keepStderrPlain();
  setOwnName("acpx-lifecycle");
  if (loader.addon !== undefined) preferAddon(loader.addon);
  const options = args.slice(0, Math.max(0, args.indexOf("--")));
  const named = options.includes("--state-dir")
    ? options[options.indexOf("--state-dir") + 1]
    : undefined;
  const beginning = begin(named ?? execStateDir(), args.slice(args.indexOf("--") + 1));

  await Promise.allSettled([beginning]);
  const { exec, fail } = await import("./exec-command.ts");
  return beginning
    .then((begun) => exec(args, begun, () => loader.saveCache?.(findAddon())))
    .catch(fail);
}

void main(process.argv.slice(3)).then(exitWith);
