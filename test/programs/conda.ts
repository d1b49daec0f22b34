/** Real programs from conda-forge, installed into `.cache/` with one shared package cache. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { inPackage } from "../support/paths.ts";

const PROGRAMS = {
  actionlint: { file: "bin/actionlint", request: ["actionlint"] },
  bun: { file: "bin/bun", request: ["bun=1"] },
  /** Debian's package would start a server on the machine. */
  sshd: { file: "bin/sshd", request: ["openssh=10"] },
  /** Node 24 crashes on Wine 8, which is the one in Debian 12. */
  "windows-node": {
    file: "node.exe",
    request: ["--platform=win-64", "--no-deps", "nodejs=22.22.2"],
  },
  /** It has a C compiler and Apple's headers. */
  zig: { file: "bin/zig", request: ["zig=0.15"] },
};

export const prefixOf = (name) => inPackage(`.cache/${name}`);

/** Resolves to the program's path. */
export async function installFromConda(name) {
  const { file, request } = PROGRAMS[name];
  const program = join(prefixOf(name), file);
  if (existsSync(program)) return program;
  const place = ["--root-prefix", prefixOf("mamba"), "--prefix", prefixOf(name)];
  const source = ["--override-channels", "--channel", "conda-forge"];
  try {
    await execa("micromamba", ["create", "--yes", "--quiet", ...place, ...source, ...request]);
  } catch (cause) {
    const remedy = "Check that micromamba is on the PATH and can reach conda-forge.";
    throw new Error(`${name} could not be installed. ${remedy}`, { cause });
  }
  return program;
}
