/** Builds the simulation: a library with Darwin's entry points, for Linux. */
import { copyFileSync, existsSync, mkdirSync } from "node:fs";
import { delimiter, join } from "node:path";
import { inPackage } from "../support/paths.ts";
import { compile } from "./zig.ts";

const source = (name) => inPackage(`test/darwin/stand-in/${name}`);

/** Resolves to the environment that selects it. It keeps what its kernel knows in `folder`. */
export async function buildStandIn(folder, macros = []) {
  for (const name of ["lineage", "T"]) mkdirSync(join(folder, name), { recursive: true });
  const flags = [
    ...["-target", "native-linux-gnu", "-shared", "-O2", "-s"],
    ...[`FOLDER=${JSON.stringify(folder)}`, ...macros].map((macro) => `-D${macro}`),
  ];
  const [library, preload] = [join(folder, "libSystem.so"), join(folder, "lineage.so")];
  await compile(...flags, "-o", library, ...["processes.c", "kqueue.c", "threads.c"].map(source));
  await compile(...flags, "-o", preload, source("lineage.c"), source("poll.c"));
  return { ACPX_LIFECYCLE_DARWIN_STAND_IN: library, LD_PRELOAD: preload };
}

/** Copies that stand for a user's own builds, whose environment shows. Apple ships no tmux. */
export function installOwnPrograms(folder) {
  const [perl, onPath] = [join(folder, "perl"), join(folder, "bin")];
  mkdirSync(onPath);
  copyFileSync("/usr/bin/perl", perl);
  if (existsSync("/usr/bin/tmux")) copyFileSync("/usr/bin/tmux", join(onPath, "tmux"));
  return { FIXTURE_OWN_PERL: perl, PATH: onPath + delimiter + process.env.PATH };
}
