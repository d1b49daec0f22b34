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
  readonly #pairs: SocketPair[];

  /** Undefined where they cannot be made. */
  static open(): OutputPipes | undefined {
    const pairs = [openSocketPair(), openSocketPair()].filter((pair) => pair !== undefined);
    const pipes = new OutputPipes(pairs);
    if (pairs.length === 2) return pipes;
    pipes.close();
    return undefined;
  }

  private constructor(pairs: SocketPair[]) {
    this.#pairs = pairs;
  }

  get writers(): number[] {
    return this.#pairs.map(({ writer }) => writer);
  }

  get readers(): number[] {
    return this.#pairs.map(({ reader }) => reader);
  }

  /** For once the wrapper has its copies. */
  takeStreams(): Socket[] {
    this.writers.forEach(closeDescriptor);
    return this.readers.map((fd) => new Socket({ fd, readable: true, writable: false }));
  }

  /** Closing one of two copies would leave the command's writes waiting, where they should fail. */
  refuse(index: number): void {
    refuseWrites(Number(this.readers[index]));
  }

  close(): void {
    [...this.writers, ...this.readers].forEach(closeDescriptor);
  }
}
