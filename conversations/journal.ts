/** Keeps what a conversation has lost, so that its row shows it and its agent can be told. */
import {
  describeFailure,
  describeInterruption,
  describeStoppedCommand,
  type Interruption,
} from "../leases/internal.ts";
import { describeJobs, interruptionOf, jobsOf, shortlist, type Notes } from "../owners/index.ts";
import type { SessionState } from "./state.ts";

/** Request ids are the host's, and an owner's file has little room. */
const MOST_ID_CHARS = 200;
const MOST_COMMANDS = 4;

/** No method rejects: a full disk must not cost a turn. */
export class Journal {
  readonly #state: SessionState;
  readonly #sessionKey: string;
  readonly #createdAt: number;

  constructor(state: SessionState, sessionKey: string, createdAt: number) {
    this.#state = state;
    this.#sessionKey = sessionKey;
    this.#createdAt = createdAt;
  }

  /** Called as another agent takes the place of the one that had this lease. */
  noteJobsOf(leaseId: string | undefined): Promise<void> {
    const jobs = jobsOf(this.#state, leaseId);
    return this.#amend(({ untoldJobs = [], ...notes }) => ({
      ...(jobs.length > 0 && { untoldJobs: shortlist([...jobs, ...untoldJobs]) }),
      ...this.#withStoppedCommands(leaseId, notes),
    }));
  }

  /**
   * Called just before a prompt is sent, so that a host that is killed leaves a trace.
   * Resolves to a note of what the agent has yet to be told, which may be empty.
   */
  async beginTurn(leaseId: string, requestId: string): Promise<string> {
    const turn = { leaseId, requestId: requestId.slice(0, MOST_ID_CHARS), startedAt: Date.now() };
    let note = "";
    this.#state.notes.write(leaseId, "turn", {});
    await this.#amend(({ unanswered, untoldCut, untoldJobs, ...notes }) => {
      const cut = interruptionOf(this.#state, unanswered) ?? untoldCut;
      const commands = this.#withStoppedCommands(leaseId, notes);
      note = writeNote(cut, untoldJobs, commands.untoldCommands);
      return { unanswered: turn, untoldCut: cut, ...commands };
    });
    return note;
  }

  /** With no cause, the agent has answered. Unless it was told, its note waits for a later prompt. */
  async endTurn(leaseId: string, cause?: Interruption["cause"], wasTold = false): Promise<void> {
    const interrupted = cause && { at: Date.now(), cause };
    if (interrupted) this.#state.notes.write(leaseId, "turn", { interrupted });
    else this.#state.notes.remove(leaseId, "turn");
    await this.#amend(({ unanswered }) => {
      if (unanswered?.leaseId !== leaseId) return {};
      const told = wasTold && {
        untoldCut: undefined,
        untoldJobs: undefined,
        untoldCommands: undefined,
      };
      return { ...told, unanswered: interrupted && { ...unanswered, interrupted } };
    });
  }

  /** Nobody needs to hear of a cut turn once its conversation has been discarded. */
  async forget(): Promise<void> {
    if (this.#state.owners.find(this.#sessionKey)?.conversation?.unanswered)
      await this.#amend(() => ({ unanswered: undefined }));
  }

  /** An operator can stop a command from another process, so they are read from the lease's note. */
  #withStoppedCommands(leaseId: string | undefined, notes: Notes): Notes {
    const { untoldCommands, commandsNotedAt = 0 } = notes;
    const all = leaseId === undefined ? undefined : this.#state.notes.read(leaseId, "commands");
    const fresh = all?.stops.filter(({ at }) => at > commandsNotedAt) ?? [];
    if (fresh.length === 0) return { untoldCommands };
    const sentences = [...(untoldCommands ?? []), ...fresh.map(describeStoppedCommand)];
    return { untoldCommands: sentences.slice(-MOST_COMMANDS), commandsNotedAt: fresh.at(-1)?.at };
  }

  async #amend(change: (notes: Notes) => Notes): Promise<void> {
    const sessionKey = this.#sessionKey;
    await this.#state.owners.amend(sessionKey, this.#createdAt, change).catch((error: unknown) => {
      const reason = `the state of its turn could not be stored: ${describeFailure(error)}`;
      this.#state.emit({ type: "problem", sessionKey, reason });
    });
  }
}

function writeNote(
  cut: Interruption | undefined,
  jobs: string[] = [],
  commands: string[] = [],
): string {
  const sentences = [
    cut &&
      `Your last turn was cut off, because ${describeInterruption(cut)}. Its commands may have ` +
        "partly run, whatever your transcript says, so check their effects before you go on.",
    ...commands.map((sentence) => `Among your commands, ${sentence}.`),
    jobs.length > 0 && `These background jobs of yours were stopped: ${describeJobs(jobs)}.`,
  ].filter(Boolean);
  return sentences.length > 0 ? `[A note from the host, not the user: ${sentences.join(" ")}]` : "";
}
