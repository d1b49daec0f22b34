import { releaseStream } from "../platform/descriptors.ts";
import { request } from "./host.ts";
import type { WrapperSettings } from "./protocol.ts";

export const [STDIN, STDOUT, STDERR] = [0, 1, 2];

/**
 * A client learns that the command has closed a stream only if no copy of it is left open here.
 * So the wrapper keeps stdin only to watch it, and stderr only if it may have something to say.
 */
export function releaseStdio({ eofGraceMs }: WrapperSettings): void {
  if (eofGraceMs === undefined) releaseStream(STDIN);
  releaseStream(STDOUT);
  if (request) releaseStream(STDERR);
}
