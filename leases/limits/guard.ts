/** Holds one session to its limits, by stopping the least that solves the problem. */
import { nameOf } from "../../platform/table.ts";
import type { LiveProcess } from "../../platform/types.ts";
import { PartTarget } from "../cleanup/part.ts";
import { clear, type Scope } from "../cleanup/reap.ts";
import { intentOf, type Intent } from "../store/ending.ts";
import { describeStoppedCommand, type StoppedCommand } from "../store/stopped-command.ts";
import { findExcess, refusedByKernel, type Excess } from "./excess.ts";
import { chooseHogs, heaviestOf, likenessTo } from "./hog.ts";
import type { Group, Reading } from "./reading.ts";
import type { SessionCgroup } from "./session-cgroup.ts";

/** In a cgroup, a hog that went on for longer would have the kernel choose whom to kill. */
const LONGEST_GRACE_MS = { sampling: 1000, cgroup: 100 };
/** A session that passes a limit more often than this is ended. */
const MOST_OFFENCES = 3;
const OFFENCE_MINUTES = 10;

export class Guard {
  #offendedAt: number[] = [];
  readonly #scope: Scope;

  constructor(scope: Scope) {
    this.#scope = scope;
  }

  /** Resolves once a command that had to go has gone. Never rejects. */
  async enforce(group: Group, reading: Reading, cgroup?: SessionCgroup): Promise<void> {
    const excess = findExcess(reading, group[0].limits);
    if (!excess) return;
    const isOwn = await group[0].findOwn?.(reading.table);
    const own = new Set(reading.members.filter((member) => isOwn?.(member) ?? true));
    const jobs = {
      table: reading.table,
      members: new Set(reading.members.filter((member) => !own.has(member))),
      ownGroups: new Set([...own].map(({ groupId }) => groupId)),
    };
    const isBomb = excess.limit === "maxProcesses";
    const hogs = chooseHogs(jobs, excess.weigh, excess.amount, { sparesSiblings: !isBomb });
    if (!hogs) {
      this.#end(group, excess.intent);
      return;
    }
    if (!this.#forgive(group, excess.intent)) return;

    for (const hog of hogs) this.#announce(group, hog, excess);
    const stop = (): Promise<unknown> => {
      const graceMs = this.#graceMs(cgroup ? "cgroup" : "sampling");
      const victims = hogs.flat();
      const isLike = isBomb ? likenessTo(victims, jobs) : undefined;
      const parts = group.map(({ target }) => new PartTarget(target, victims, isLike));
      return clear({ ...this.#scope, settings: { graceMs } }, parts);
    };
    await (isBomb && cgroup ? cgroup.withoutForks(stop) : stop());
  }

  /** The kernel has killed a process at the cap itself, since memory was taken too fast for a reading. */
  noteKill(group: Group): void {
    const [first] = group;
    const intent = refusedByKernel(first.limits);
    if (!first.findOwn || first.isEnding) this.#end(group, intent);
    else if (this.#forgive(group, intent)) this.#record(group, { ...intent, at: Date.now() });
  }

  /** Counts an offence. If it is one too many, the session is ended. */
  #forgive(group: Group, intent: Intent): boolean {
    const now = performance.now();
    const recent = this.#offendedAt.filter((time) => now - time < OFFENCE_MINUTES * 60_000);
    this.#offendedAt = [...recent, now];
    if (recent.length < MOST_OFFENCES) return true;
    const again = `it had passed a limit ${recent.length} times in ${OFFENCE_MINUTES} minutes already`;
    this.#end(group, { ...intent, ...intentOf(intent.cause, `${intent.reason}; ${again}`) });
    return false;
  }

  #end(group: Group, intent: Intent): void {
    const periods = { eofGraceMs: 0, graceMs: this.#graceMs("sampling") };
    for (const tree of group) void tree.stop(intent, periods);
  }

  /** Comes before the signal, so that an agent which sees its command fail can be told why. */
  #announce(group: Group, hog: LiveProcess[], excess: Excess): void {
    const intent = excess.intentFor(hog);
    const main = heaviestOf(hog, excess.weigh);
    for (const tree of group.slice(1)) {
      if (hog.some(({ pid }) => pid === tree.lease.adapterPid)) tree.intend(intent);
    }
    const process = { pid: main.pid, name: nameOf(main) };
    this.#record(group, { ...intent, at: Date.now(), process });
  }

  #record([{ lease, target }]: Group, command: StoppedCommand): void {
    const { notes, emit } = this.#scope.state;
    notes.addStoppedCommand(lease.leaseId, command);
    const reason = describeStoppedCommand(command);
    emit({ ...target.subject, type: "command-stopped", command, reason });
  }

  #graceMs(enforcedBy: keyof typeof LONGEST_GRACE_MS): number {
    return Math.min(this.#scope.settings.graceMs, LONGEST_GRACE_MS[enforcedBy]);
  }
}
