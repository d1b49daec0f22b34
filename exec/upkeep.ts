/** What a host that runs for days does once, or on a timer. Each `exec` is short, so they take it in turns. */
import { join } from "node:path";
import * as z from "zod";
import { namesIn, UNREADABLE, versioned } from "../leases/internal.ts";
import type { AcpxProcessLease, LeaseHost, StateDir, Verified } from "../leases/internal.ts";
import { UPKEEP_FILE } from "./begin.ts";

const REAP_INTERVAL_MS = 60 * 60_000;
/** By how much the finished leases may exceed their cap before the hour is up. */
const OVERSHOOT = 1.1;

const schema = z.object({
  /** A copy that was never flushed can be damaged by a crash of the machine, with no change of its stamp. */
  boot: z.string(),
  verified: z.record(z.string(), z.string().optional()),
  reapedAt: z.number(),
  /** What the next `exec` will most likely start its wrapper with. */
  last: z.object({ wrapperPath: z.string(), gatewayInstanceId: z.string() }).optional(),
});

export class Upkeep {
  /** The wrapper's files that need not be compared with the package's again. */
  readonly verified: Verified;
  readonly #stored: z.infer<typeof schema> | undefined;
  /** A file that cannot be read may be a later version's, so it is never replaced. */
  readonly #mayWrite: boolean;
  readonly #path: string;
  readonly #boot: string;

  constructor({ path, files }: StateDir, boot: string) {
    this.#path = join(path, UPKEEP_FILE);
    this.#boot = boot;
    const stored = files.read(this.#path, versioned(schema));
    this.#mayWrite = stored !== UNREADABLE;
    this.#stored = stored === UNREADABLE ? undefined : stored;
    this.verified = this.#stored?.boot === boot ? { ...this.#stored.verified } : {};
  }

  /** False if a file had to be compared again, and so may have been replaced. */
  get isUnchanged(): boolean {
    const stored = this.#stored;
    return (
      stored?.boot === this.#boot &&
      JSON.stringify(stored.verified) === JSON.stringify(this.verified)
    );
  }

  /** Reaps and expires, if that is due. Never rejects. */
  async run(host: LeaseHost, { wrapperPath, gatewayInstanceId }: AcpxProcessLease): Promise<void> {
    const { state, settings } = host;
    const stored = this.#stored;
    try {
      const isDue =
        Math.abs(Date.now() - (stored?.reapedAt ?? 0)) > REAP_INTERVAL_MS ||
        namesIn(state.leases.finishedFolder).length > settings.maxFinishedLeases * OVERSHOOT;
      const reapedAt = isDue ? Date.now() : stored?.reapedAt;
      // A wrapper that is a script cannot be started by its path alone.
      const last = wrapperPath.endsWith(".cjs") ? undefined : { wrapperPath, gatewayInstanceId };
      const next = { boot: this.#boot, verified: this.verified, reapedAt, last };
      const hasChanged = JSON.stringify(next) !== JSON.stringify(stored);
      if (hasChanged && this.#mayWrite) await state.files.write(this.#path, next);
      if (isDue) await host.reap();
    } catch {
      // The next command tries again, and this one's own outcome is what its caller needs.
    }
  }
}
