import { closeSync, openSync } from "node:fs";
import { devNull } from "node:os";
import { parse } from "node:path";
import { request } from "./host.ts";
import type { WrapperSettings } from "./protocol.ts";

export const [STDIN, STDOUT, STDERR] = [0, 1, 2];

/**
 * A client learns that the command has closed a stream only if no copy of it is left open here.
 * So the wrapper keeps stdin only to watch it, and stderr only if it may have something to say.
 */
export function releaseStdio({ eofGraceMs }: WrapperSettings): void {
  if (eofGraceMs === undefined) release(STDIN);
  release(STDOUT);
  if (request) release(STDERR);
}

/** A folder that is in use cannot be unmounted, nor on Windows removed. */
export function releaseFolder(): void {
  process.chdir(parse(process.execPath).root);
}

function release(fd: number): void {
  try {
    closeSync(fd);
    // This takes the lowest free number, so that no later file is mistaken for stdio.
    openSync(devNull, "r+");
  } catch {
    // A sandbox may have no null device, and the stream is released all the same.
  }
}
