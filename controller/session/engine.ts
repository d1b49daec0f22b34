/** Many adapters drive an engine in another process, and go on answering with errors once it has died. */
import { z } from "zod";

const INTERNAL_ERROR = -32603;
/** One may be chance. */
const MOST_FAULTS = 2;

const GONE =
  /process (has )?(exited|died|terminated)|connection is disposed|session (not found|has ended)/i;
/** A new process would get the same answer. */
const FROM_MODEL =
  /\b[45]\d\d\b|API error|rate.?limit|too many requests|usage.?limit|quota|overload|capacity|credit|billing|refus(al|ed (to|by))|policy|safety|content.?filter|too long|context.?(length|window)|authenticat|unauthori[sz]ed|api.?key|log ?in/i;
const ERROR = z.object({ code: z.number(), message: z.string(), data: z.unknown().optional() });
/** An adapter that says more than this knows what went wrong. */
const UNEXPLAINED = z.union([
  z.strictObject({ details: z.unknown().optional(), message: z.unknown().optional() }).nullish(),
  z.string(),
]);

export class Engine {
  #faults = 0;

  get hasDied(): boolean {
    return this.#faults >= MOST_FAULTS;
  }

  /** `error` is absent from a good answer. A control can succeed without the engine, and a prompt cannot. */
  noteAnswer(method: string, error: unknown): void {
    const { code, message = "", data } = ERROR.safeParse(error).data ?? {};
    const isInternal =
      code === INTERNAL_ERROR && UNEXPLAINED.safeParse(data).success && !FROM_MODEL.test(message);
    if (GONE.test(message)) this.#faults++;
    else if (method === "session/prompt") this.#faults = isInternal ? this.#faults + 1 : 0;
  }
}
