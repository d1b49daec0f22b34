/** Many adapters drive an engine in another process, and go on answering with errors once it has died. */
import { z } from "zod";
import { verifyOwnedTree, type AcpxProcessLease, type Observer } from "../leases/internal.ts";
import { pidExists } from "../platform/kill.ts";

/** An adapter may restart its engine, so one fault is not enough. */
const MOST_FAULTS = 2;
/** How adapters say that their engine has died. */
const GONE =
  /process (has )?(exited|died|terminated)|connection is disposed|session (not found|has ended)/i;
/** An adapter that has lost its engine can only report an internal error, with no fields of its own. */
const UNEXPLAINED = z.object({
  code: z.literal(-32603),
  data: z
    .union([z.strictObject({ details: z.unknown(), message: z.unknown() }).partial(), z.string()])
    .nullish(),
});

export class Engine {
  #faults = 0;
  /** The processes that the agent had before its first prompt, and so are none of its jobs. */
  #pids: number[] | undefined;

  get hasDied(): boolean {
    return this.#faults >= MOST_FAULTS;
  }

  async findProcesses(observer: Observer, lease: AcpxProcessLease): Promise<void> {
    if (this.#pids) return;
    const tree = await verifyOwnedTree(observer, lease).catch(() => null);
    this.#pids = tree?.processes.map(({ pid }) => pid) ?? [];
  }

  /** `error` is absent from a good answer. A control can succeed without the engine, and a prompt cannot. */
  noteAnswer(method: string, error: unknown): void {
    if (GONE.test(String(Reflect.get(Object(error) as object, "message")))) this.#faults++;
    else if (method === "session/prompt") {
      // The agent does not need a process that it can answer without.
      if (error === undefined) this.#pids = this.#pids?.filter(pidExists);
      const hasLostProcess = this.#pids?.every(pidExists) === false;
      this.#faults = hasLostProcess && UNEXPLAINED.safeParse(error).success ? this.#faults + 1 : 0;
    }
  }
}
