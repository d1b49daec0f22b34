import { createWriteStream, type WriteStream } from "node:fs";

/**
 * Node opens `process.stderr` unasked, as when a socket closes or a package loads. Node's own stream
 * would make a pipe non-blocking for the command too, and opens descriptors that look like the caller's.
 */
export function keepStderrPlain(): void {
  let stream: WriteStream | undefined;
  const get = (): WriteStream => (stream ??= createWriteStream("", { fd: 2, autoClose: false }));
  Object.defineProperty(process, "stderr", { get });
}
