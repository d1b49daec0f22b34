/** Tells the processes that are an agent itself from the jobs that it has started. */
import { setImmediate } from "node:timers/promises";
import { findMembers, isLauncher, type LeaseHost } from "../leases/internal.ts";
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
  /** The pids of the agent's own processes that are below its adapter. */
  readonly #enginePids = new Set<number>();
  readonly #host: LeaseHost;
  readonly #trees: AgentTrees;

  constructor(host: LeaseHost, trees: AgentTrees) {
    this.#host = host;
    this.#trees = trees;
    this.atStart = this.#findOwn();
    trees.own.findOwn = () => this.atStart.then(() => (member) => this.#adoptIfOwn(member));
    // The last look shares a clean-up's first listing, so it sees the jobs before any has been told to end.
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

  /** The caller that opened the session gets its handle first, since a listing takes milliseconds. */
  async #findOwn(): Promise<LiveProcess[]> {
    await setImmediate();
    const members = await findMembers(this.#host, [this.#trees.own]);
    for (const member of members) this.#addOwn(member);
    this.#note([]);
    return members;
  }

  /**
   * An engine may start an MCP server late, and an adapter may run its engine's program again, as
   * Claude's does to check its login. Both stay in their parent's session, and a command does not.
   */
  #adoptIfOwn(member: LiveProcess): boolean {
    const { parentPid, sessionId, name } = member;
    const isInSession =
      sessionId !== undefined && sessionId === this.#own.get(parentPid)?.sessionId;
    const isEngine = [...this.#enginePids].some((pid) => this.#own.get(pid)?.name === name);
    if (isInSession && (isEngine || this.#enginePids.has(parentPid))) this.#addOwn(member);
    return this.#own.get(member.pid)?.birth === member.birth;
  }

  #addOwn(member: LiveProcess): void {
    const parent = this.#own.get(member.parentPid);
    this.#own.set(member.pid, member);
    if (parent && (this.#enginePids.has(parent.pid) || !isLauncher(nameOf(parent))))
      this.#enginePids.add(member.pid);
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
