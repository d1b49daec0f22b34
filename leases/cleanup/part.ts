/** Less than a whole tree: some of its processes and their descendants, on the usual proof. */
import type { LiveProcess, ProcessIdentity } from "../../platform/types.ts";
import type { Subject } from "../events.ts";
import { gone, unknown, type Evidence, type Verdict } from "../proof/evidence.ts";
import type { Target } from "./cleanup.ts";

/** A part has no lease of its own, so its clean-up asks no wrapper and finishes nothing. */
export class PartTarget implements Target {
  readonly subject: Subject;
  readonly bornSince: string;
  readonly #whole: Target;
  readonly #tops: readonly ProcessIdentity[];
  readonly #isLike: (member: LiveProcess) => boolean;

  /** `isLike` picks further tops among the tree's members, such as the newest forks of a bomb. */
  constructor(
    whole: Target,
    tops: readonly ProcessIdentity[],
    isLike: (member: LiveProcess) => boolean = () => false,
  ) {
    this.subject = whole.subject;
    this.bornSince = whole.bornSince;
    this.#whole = whole;
    this.#tops = tops;
    this.#isLike = isLike;
  }

  verify(evidence: Evidence, proven: readonly ProcessIdentity[]): Verdict {
    const { table } = evidence;
    const verdict = this.#whole.verify(evidence, proven);
    if (verdict.answer === "unknown") return verdict;

    const named = [...this.#tops, ...proven].flatMap((top) => table.find(top) ?? []);
    const part = table.withDescendants([...named, ...verdict.members.filter(this.#isLike)]);
    const members = verdict.members.filter((member) => part.has(member));
    const spared = verdict.spared.filter(({ process }) => part.has(process));
    if (members.length > 0) return { ...verdict, members, spared };
    const untouchable = spared.find(({ process }) => named.includes(process));
    if (untouchable) return { ...unknown(untouchable.reason), spared };
    return { ...gone("the process has ended"), spared };
  }
}
