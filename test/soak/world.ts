import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { readHistory, stopState } from "acpx-lifecycle";
import { watchdogsOf } from "../support/host.ts";
import { runPrompt, session, terminalPrompt } from "../support/sessions.ts";
import { until } from "../support/wait.ts";
import { signalIfRunning } from "../support/witness.ts";
import { startWorkerHost } from "../support/worker-host.ts";
import { Disturbances } from "./disturbances.ts";

export const MAX_FINISHED = 50;
const STEP_LIMIT_MS = 300_000;
const HARMFUL = [
  "close",
  "discard",
  "stop",
  "failResume",
  "killAdapter",
  "killWrapper",
  "killEngine",
  "overeat",
];
const ENGINE = ["--engine", "--needs-engine"];
const MEMORY_CAP = 200 * 2 ** 20;

/** Two hosts on one state directory. The first lasts, so that its growth shows; the second is killed. */
export class World {
  tally = { interrupted: 0, refusedResumes: 0, marksOfEngines: 0, marksOfHosts: 0 };
  #scene;
  #options;
  #sessions;
  #hosts = [];
  #endings = new Map();
  #workerTurn = Promise.resolve();
  #words = 0;

  static async create(scene, count) {
    const world = new World();
    world.#scene = scene;
    world.#sessions = Array.from({ length: count }, (_, n) => ({
      key: `key-${n}`,
      side: n % 2,
      agent: n % 5 ? "mock" : "stubborn",
      harm: new Disturbances(),
      discards: new Disturbances(),
    }));
    world.#options = {
      agents: {
        mock: scene.agent("--can-close", ...ENGINE),
        stubborn: scene.agent("--ignore-eof", "--ignore-term", ...ENGINE),
      },
      ...{ eofGraceMs: 200, maxFinishedLeases: MAX_FINISHED },
      ...{ terminal: true, permissionMode: "approve-all" },
      // Each is tight enough to be met often.
      idleTimeoutMs: 200 * count,
      maxLiveSessions: Math.max(4, Math.round(count / 3)),
      maxMemoryBytes: MEMORY_CAP,
      oomScoreAdj: 600,
    };
    world.#hosts = [world.#startHost(), world.#startHost()];
    await Promise.all(world.#hosts);
    return world;
  }

  /** By cause, of the leases that were seen before they expired. */
  get endings() {
    const byCause = Map.groupBy(this.#endings.values(), (cause) => cause);
    return Object.fromEntries([...byCause].map(([cause, all]) => [cause, all.length]));
  }

  async perform(step) {
    const { action, number, shape } = step;
    this.tally[action] = (this.tally[action] ?? 0) + 1;
    if (action === "killHost") return this.#killHost(step);
    if (action === "terminateWorker") return this.#terminateWorker(shape);
    await this.#attempt(action, this.#sessions[number], shape);
    await this.leases();
  }

  wakeAll() {
    return forEach(this.#sessions, (target) => this.#attempt("turn", target));
  }

  closeAll() {
    return forEach(this.#sessions, async (target) => {
      const { host, handle } = await this.#open(target);
      await host.call("closeSession", { handle });
    });
  }

  async leases() {
    const leases = await (await this.#hosts[0]).call("listLeases");
    for (const { leaseId, ending } of leases) if (ending) this.#endings.set(leaseId, ending.cause);
    return leases;
  }

  async measureLastingHost() {
    const host = await this.#hosts[0];
    return {
      heap: await host.call("heapUsed"),
      descriptors: readdirSync(`/proc/${host.pid}/fd`).length,
    };
  }

  /** A call may fail only if another step harmed its session meanwhile. A limit is no excuse. */
  async #attempt(action, target, shape?) {
    const wasHarmed = target.harm.watch();
    const stuck = setTimeout(STEP_LIMIT_MS, "stuck", { ref: false });
    const isHarmful = HARMFUL.includes(action);
    const act = () => this.#act(action, target, shape);
    const acting = (isHarmful ? target.harm.during(act) : act()).catch((error) => {
      if (error instanceof assert.AssertionError || !wasHarmed({ besidesOwn: isHarmful })) {
        throw new Error(`${action} on ${target.key} failed`, { cause: error });
      }
      this.tally.interrupted++;
    });
    assert.notEqual(
      await Promise.race([acting, stuck]),
      "stuck",
      `${action} on ${target.key} never ended`,
    );
    // What was ended comes back, so that the number of live sessions holds up.
    if (isHarmful) await this.#attempt("turn", target);
  }

  async #act(action, target, shape) {
    const { host, handle } = await this.#open(target);
    const say = (text) => host.call("say", handle, text);
    const command = shape && this.#scene.shape(shape);
    const close = (discardPersistentState) =>
      host.call("closeSession", { handle, discardPersistentState });
    /** Harms the session's tree, if it has one, and waits until that is gone. */
    const end = async (strike) => {
      const { lease } = await host.call("findSession", target.key);
      if (lease && (await strike(lease)) !== false) await this.#finished([lease]);
    };

    const actions = {
      ensure: () => {},
      turn: () => this.#converse(target, say),
      grow: () => say(runPrompt(command)),
      backgroundJob: () => say(terminalPrompt(["sh", "-c", '"$@" &', "sh", ...command])),
      terminal: () => {
        const create = ["terminal/create", { command: command[0], args: command.slice(1) }];
        return say(`ask ${JSON.stringify([create, ["terminal/kill"], ["terminal/release"]])}`);
      },
      async cancel() {
        const turn = say("hang");
        const ended = Promise.allSettled([turn]);
        while (!(await Promise.race([ended, setTimeout(100)])))
          await host.call("cancelTurn", handle);
        await turn;
      },
      close: () => close(false),
      discard: () => target.discards.during(() => close(true)),
      stop: () => end(({ leaseId }) => this.#stop(leaseId)),
      failResume: async () => {
        const refusal = join(this.#scene.treeFolder, `refuse-${handle.backendSessionId}`);
        writeFileSync(
          refusal,
          JSON.stringify({ code: -32000, message: "Authentication required" }),
        );
        try {
          await end(({ leaseId }) => this.#stop(leaseId));
          await say("info").catch(({ message }) => {
            if (!message.includes("Authentication required")) throw new Error(message);
            this.tally.refusedResumes++;
          });
        } finally {
          rmSync(refusal, { force: true });
        }
      },
      killAdapter: () => end((lease) => signalMember(lease, lease.adapterPid, "SIGKILL")),
      killWrapper: () => end((lease) => signalMember(lease, lease.rootPid, "SIGKILL")),
      killEngine: async () => {
        const wasHarmed = target.harm.watch();
        const { turn, lease } = await this.#beginEndlessTurn(target, host, handle);
        const { processes = [] } = (await host.call("verifyOwnedTree", lease)) ?? {};
        const engine = processes.find(({ name }) => name === "cat");
        if (!engine || !signalMember(lease, engine.pid, "SIGKILL")) return;
        const error = await turn;
        if (wasHarmed({ besidesOwn: true }) || !(error instanceof Error)) return;
        assert.match(error.message, /engine died/);
        this.tally.marksOfEngines += await this.#checkMark(target, lease, "exited");
      },
      overeat: async () => {
        const script = `$_ = "x"; $_ x= ${MEMORY_CAP}; sleep 60`;
        const pid = await say(runPrompt(["perl", "-e", script, this.#scene.treeFolder]));
        await until("its tree is stopped", () => !readProc(pid, "cmdline").includes(script));
        await end(({ state }) => state === "closing");
      },
    };
    // A session that was released has no process to strike.
    if (/^(stop|kill|fail)/.test(action)) await say("info");
    await actions[action]();
  }

  /** Resolves once the turn runs, or has ended. `turn` resolves to its reply or its error. */
  async #beginEndlessTurn({ key }, host, handle) {
    const word = `word-${this.#words++}`;
    let hasEnded = false;
    const turn = host
      .call("say", handle, `hang ${word}`)
      .catch((error) => error)
      .finally(() => (hasEnded = true));
    await until(
      `${key} is in a turn`,
      () => hasEnded || this.#scene.agentLog().includes(`hanging ${word}`),
      STEP_LIMIT_MS,
    );
    const { lease = {} } = await host.call("findSession", key);
    return { turn, lease };
  }

  /** The next turn takes a row's mark away, and the history keeps it. Resolves to 0 if the lease has expired. */
  async #checkMark({ key }, { leaseId }, cause) {
    await this.#finished([{ leaseId, sessionKey: key }]);
    const { leases } = await readHistory({ stateDir: this.#scene.stateDir });
    const entry = leases.find((each) => each.leaseId === leaseId);
    if (entry) assert.equal(entry.interrupted?.cause, cause, `the cut turn of ${key} has no mark`);
    return entry ? 1 : 0;
  }

  async #open({ key, side, agent }) {
    const host = await this.#hosts[side];
    return { host, handle: await host.call("ensureSession", session(key, { agent })) };
  }

  /** Only a discard may make an agent forget what it was told. */
  async #converse(target, say) {
    const [word, earlier] = [`word-${this.#words++}`, target.told];
    const wasDiscarded = target.discards.watch();
    const reply = await say(word);
    // Another step may have cancelled it.
    if (!reply.includes(`${word};`)) return;
    if (earlier && !earlier.wasDiscarded()) {
      assert.ok(reply.includes(`${earlier.word};`), "its conversation was lost");
    }
    target.told = { word, wasDiscarded };
  }

  async #stop(leaseId) {
    const { trees } = await stopState({ stateDir: this.#scene.stateDir, leaseIds: [leaseId] });
    return trees[0]?.outcome !== "left";
  }

  /** If its watchdog lives, its trees must go with no new host. */
  async #killHost({ signal, killsWatchdog }) {
    const lost = this.#sessions.filter(({ side }) => side === 1);
    this.#hosts[1] = this.#hosts[1].then(async (host) => {
      // No other step knows this session, so nothing else can end its turn.
      const victim = { key: "victim" };
      const handle = await host.call("ensureSession", session(victim.key));
      const { turn } = await this.#beginEndlessTurn(victim, host, handle);
      const watchdogs = killsWatchdog ? await watchdogsOf(host.pid) : [];
      process.kill(host.pid, "SIGSTOP");
      for (const { pid } of watchdogs) signalIfRunning(pid, "SIGKILL");
      const leases = (await this.leases()).filter(
        (lease) => lease.host.pid === host.pid && !lease.endedAt,
      );
      leases.forEach((lease, index) => index % 2 && signalMember(lease, lease.rootPid, signal));
      await host.kill();
      if (!killsWatchdog) await this.#finished(leases.filter(({ rootPid }) => rootPid));
      assert.match(String(await turn), /the host died/);
      const next = await this.#startHost();
      assert.equal((await next.call("findSession", victim.key)).interrupted?.cause, "host-died");
      this.tally.marksOfHosts++;
      return next;
    });
    await Promise.all(lost.map(({ harm }) => harm.during(() => this.#hosts[1])));
    await forEach(lost, (target) => this.#attempt("turn", target));
  }

  /** A third host, on a thread that is terminated. Each takes over the last one's session. */
  #terminateWorker(shape) {
    return (this.#workerTurn = this.#workerTurn.then(async () => {
      const options = this.#scene.options(this.#options);
      const worker = await startWorkerHost(
        options,
        session("worker"),
        runPrompt(this.#scene.shape(shape)),
      );
      await worker.terminate();
      await this.#finished(
        (await this.leases()).filter(({ sessionKey }) => sessionKey === "worker"),
      );
    }));
  }

  #finished(leases) {
    const isOpen = ({ leaseId }) =>
      existsSync(join(this.#scene.stateDir, "leases", `${leaseId}.json`));
    const keys = leases.map(({ sessionKey }) => sessionKey).join();
    return until(`the leases of ${keys} are finished`, () => !leases.some(isOpen));
  }

  async #startHost() {
    const host = await this.#scene.host(this.#options);
    await host.call("reapStartupOrphans");
    return host;
  }
}

function forEach(targets, action) {
  const queue = targets.values();
  return Promise.all(
    [1, 2, 3].map(async () => {
      for (const target of queue) await action(target);
    }),
  );
}

/** Pids are reused here, so even the soak checks before it signals. False if it sent nothing. */
function signalMember({ leaseId }, pid, signal) {
  const isMember = readProc(pid, "environ").includes(leaseId);
  if (isMember) signalIfRunning(pid, signal);
  return isMember;
}

function readProc(pid, file) {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "utf8");
  } catch (error) {
    if (error.code !== "ENOENT" && error.code !== "ESRCH") throw error;
    return "";
  }
}
