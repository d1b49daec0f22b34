/** The times at which the soak itself was harming one session. */
export class Disturbances {
  #begun = 0;
  #ended = 0;

  async during(action) {
    this.#begun++;
    try {
      return await action();
    } finally {
      this.#ended++;
    }
  }

  /** Returns a check of whether one is under way now, or has begun by the time of the check. */
  watch() {
    const ended = this.#ended;
    return ({ besidesOwn = false } = {}) => this.#begun - ended > Number(besidesOwn);
  }
}
