/** Tells the processes that are an agent itself from the jobs that it has started. */
import { findMembers, type LeaseHost } from "../leases/internal.ts";
import { describeJobs, jobsOf, shortlist } from "../owners/index.ts";
import { nameOf } from "../platform/table.ts";
import type { LiveProcess } from "../platform/types.ts";
import type { AgentTrees } from "./trees.ts";

/** Jobs are noted on the lease as they come and go, since a host that is killed can look no more. */
export class Census {
  /** What the agent had when it became ready: its adapter, its engine and its MCP servers. */
  readonly atStart: Promise<LiveProcess[]>;
  #noted = "";
  readonly #own = new Map<number, LiveProcess>();
  readonly #host: LeaseHost;
  readonly #trees: AgentTrees;

  constructor(host: LeaseHost, trees: AgentTrees) {
    this.#host = host;
    this.#trees = trees;
    this.atStart = findMembers(host, [trees.own]).then((members) => {
      for (const member of members) this.#own.set(member.pid, member);
      this.#note([]);
      return members;
    });
    // This shares the clean-up's first listing, which comes before the end of input.
    let lastLook: Promise<unknown> | undefined;
    void trees.own.interrupted.then(() => (lastLook = this.findJobs()));
    void trees.ended.then(() => lastLook).then(() => this.#conclude());
  }

  async findJobs(): Promise<LiveProcess[]> {
    const { own, terminals } = this.#trees;
    const [members] = await Promise.all([
      findMembers(this.#host, [own, ...terminals]),
      this.atStart,
    ]);
    const jobs = members.filter((member) => !this.#adoptIfOwn(member));
    // A listing that no longer shows the agent says nothing of what it had.
    if (members.some(({ pid }) => pid === own.lease.adapterPid)) this.#note(jobs);
    return jobs;
  }

  /** Whether a job is still the child of one of the agent's own processes, as a running tool is. */
  isAttached({ parentPid }: LiveProcess): boolean {
    return this.#own.has(parentPid);
  }

  /** An engine may start an MCP server late. It gives a command a session of its own, and a server none. */
  #adoptIfOwn(member: LiveProcess): boolean {
    const parent = this.#own.get(member.parentPid);
    const isBelowEngine = parent && parent.pid !== this.#trees.own.lease.adapterPid;
    if (isBelowEngine && member.sessionId !== undefined && member.sessionId === parent.sessionId) {
      this.#own.set(member.pid, member);
    }
    return this.#own.get(member.pid)?.birth === member.birth;
  }

  #note(jobs: LiveProcess[]): void {
    const note = { names: shortlist(jobs.map(nameOf)), ownPids: [...this.#own.keys()] };
    if (JSON.stringify(note) === this.#noted) return;
    this.#noted = JSON.stringify(note);
    this.#host.state.notes.write(this.#trees.own.lease.leaseId, "jobs", note);
  }

  #conclude(): void {
    const { state } = this.#host;
    const { ending, lease, target } = this.#trees.own;
    const jobs = jobsOf(state, lease.leaseId);
    if (jobs.length === 0) state.notes.remove(lease.leaseId, "jobs");
    else if (ending?.cause === "idle" || ending?.cause === "evicted") {
      const why = ending.cause === "idle" ? "for being idle" : "to make room for another session";
      const reason = `the agent was released ${why}, which stopped ${describeJobs(jobs)}`;
      state.emit({ ...target.subject, type: "jobs-stopped", jobs, reason });
    }
  }
}
