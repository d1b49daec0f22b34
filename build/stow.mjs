// Moves the binary out of OpenClaw's sight for packing, and back: stow.mjs in | out
// OpenClaw copies and hashes a plugin's files for every command, except those in a `node_modules`.
// It runs no install script. Where npm runs none either, a script stands in for the binary.
// This is JavaScript because an install starts it on the user's own Node.
import {
  chmodSync,
  copyFileSync,
  existsSync,
  mkdirSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";

const [BINARY, STOWAGE] = ["dist/bin/acpx-wrapper", "dist/bin/node_modules"];
const STOWED = `${STOWAGE}/acpx-wrapper`;
const STAND_IN = `#!/bin/sh
self=$0
[ ! -L "$self" ] || self=$(PATH=/usr/bin:/bin readlink -f "$self")
case $self in */*) ;; *) self=./$self ;; esac
exec "\${self%/*}/node_modules/acpx-wrapper" "$@"
`;

if (process.argv[2] === "in" && existsSync(BINARY) && !existsSync(STOWED)) {
  mkdirSync(STOWAGE, { recursive: true });
  if (existsSync("dist/bin/koffi.node"))
    copyFileSync("dist/bin/koffi.node", `${STOWAGE}/koffi.node`);
  renameSync(BINARY, STOWED);
  writeFileSync(BINARY, STAND_IN);
  chmodSync(BINARY, 0o755);
}
if (process.argv[2] === "out" && existsSync(STOWED)) {
  renameSync(STOWED, BINARY);
  rmSync(STOWAGE, { recursive: true });
}
