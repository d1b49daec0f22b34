import { Socket } from "node:net";
import {
  closeDescriptor,
  openSocketPair,
  refuseWrites,
  type SocketPair,
} from "../../platform/descriptors.ts";

/**
 * A command's stdout and stderr, made here so that its wrapper can hold the reading ends too. With
 * Node's own pipes, the host's death would bring SIGPIPE to a save, and to a kept daemon.
 */
export class OutputPipes {
  readonly #pairs = new Map<number, SocketPair>();

  /** Makes a pipe for each of these descriptors of the command's, where it can. */
  constructor(fds: number[]) {
    for (const fd of fds) {
      const pair = openSocketPair();
      if (pair) this.#pairs.set(fd, pair);
    }
  }

  get readers(): number[] {
    return [...this.#pairs.values()].map(({ reader }) => reader);
  }

  writerOf(fd: number): number | undefined {
    return this.#pairs.get(fd)?.writer;
  }

  /** For once the wrapper has its copies. */
  takeStream(fd: number): Socket | undefined {
    const pair = this.#pairs.get(fd);
    if (pair) closeDescriptor(pair.writer);
    return pair && new Socket({ fd: pair.reader, readable: true, writable: false });
  }

  /** Closing one of two copies would leave the command's writes waiting, where they should fail. */
  refuse(fd: number): void {
    const pair = this.#pairs.get(fd);
    if (pair) refuseWrites(pair.reader);
  }

  close(): void {
    for (const { reader, writer } of this.#pairs.values())
      [reader, writer].forEach(closeDescriptor);
  }
}
