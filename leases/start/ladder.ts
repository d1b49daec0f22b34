import type { GracePeriods } from "../../wrapper/channel.ts";
import { startDeadline } from "../timing.ts";
import type { WrapperProcess } from "./wrapper-process.ts";

/** The two waits of one stop. A later request can shorten them, and never lengthens them. */
export class Ladder {
  graceMs: number;
  #eofGraceMs: number;
  #startedAt = performance.now();
  #isUsual: boolean;
  #wrapper: WrapperProcess | undefined;
  #restartWait: (() => void) | undefined;

  constructor(usual: GracePeriods, { eofGraceMs, graceMs }: Partial<GracePeriods> = {}) {
    this.#eofGraceMs = eofGraceMs ?? usual.eofGraceMs;
    this.graceMs = graceMs ?? usual.graceMs;
    this.#isUsual = this.#eofGraceMs <= usual.eofGraceMs && this.graceMs === usual.graceMs;
  }

  get eofGraceLeftMs(): number {
    return Math.max(0, this.#startedAt + this.#eofGraceMs - performance.now());
  }

  shorten({ eofGraceMs = Infinity, graceMs = Infinity }: Partial<GracePeriods> = {}): void {
    if (eofGraceMs < this.eofGraceLeftMs) {
      [this.#eofGraceMs, this.#startedAt] = [eofGraceMs, performance.now()];
      this.#restartWait?.();
    }
    if (graceMs >= this.graceMs) return;
    [this.graceMs, this.#isUsual] = [graceMs, false];
    if (this.#wrapper) this.inform(this.#wrapper);
  }

  /** A wrapper has the usual periods already, and SIGTERM cuts its first wait short. */
  inform(wrapper: WrapperProcess): void {
    this.#wrapper = wrapper;
    if (!this.#isUsual) wrapper.order({ eofGraceMs: this.#eofGraceMs, graceMs: this.graceMs });
  }

  /** The first wait, from now. Whether the promise was resolved before it was over. */
  outwait(ended: Promise<unknown>): Promise<boolean> {
    this.#startedAt = performance.now();
    return new Promise((resolve) => {
      let cancel: (() => void) | undefined;
      this.#restartWait = () => {
        cancel?.();
        cancel = startDeadline(this.#eofGraceMs, () => resolve(false));
      };
      this.#restartWait();
      void ended.then(() => {
        cancel?.();
        this.#restartWait = undefined;
        resolve(true);
      });
    });
  }
}
