import { Queue } from "../leases/internal.ts";

/** A queue for each name that has work waiting. */
export class Queues {
  readonly #queues = new Map<string, Queue>();

  async run<T>(name: string, step: () => Promise<T>): Promise<T> {
    const queue = this.#queues.get(name) ?? new Queue();
    this.#queues.set(name, queue);
    try {
      return await queue.run(step);
    } finally {
      if (queue.isEmpty) this.#queues.delete(name);
    }
  }
}
