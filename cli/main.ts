#!/usr/bin/env node
// This file loads nothing more until it knows the command, since `exec` has to start quickly.
import { createRequire } from "node:module";

if (process.argv[2] === "exec") createRequire(import.meta.url)("./exec.cjs");
else await import("./start.ts");
