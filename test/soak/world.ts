import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { runPrompt, session } from "../support/sessions.ts";
import { SHAPES } from "../support/shapes.ts";
import { signalIfRunning } from "../support/witness.ts";

export const MAX_FINISHED = 50;
const STEP_LIMIT_MS = 300_000;
const WEIGHTS = {
  ensure: 18,
  turn: 30,
  grow: 16,
  cancel: 12,
  close: 9,
  discard: 3,
  killAdapter: 6,
  killWrapper: 6,
};
const ACTIONS = Object.entries(WEIGHTS).flatMap(([action, weight]) => Array(weight).fill(action));
/** The busy shapes would take both processors from everything else. */
const QUIET_SHAPES = SHAPES.map(({ shape }) => shape).filter(
  (shape) => !["hopper", "respawner"].includes(shape),
);
/**
 * How a call may fail when another step kills or closes its session meanwhile. "Aborted" is Node's
 * word for ACPX's write to a child that has exited.
 */
const INTERRUPTED =
  /host died|disconnected|exited|connection closed|without a handshake|EPIPE|write after end|was (closed|aborted)/i;

/** Two hosts on one state directory. The first lasts, so that its growth shows; the second is killed. */
export class World {
  tally = { interrupted: 0 };
  #scene;
  #seed;
  #sessions;
  #hosts = [];

  static async create(scene, count, seed) {
    const world = new World();
    [world.#scene, world.#seed] = [scene, seed];
    world.#sessions = Array.from({ length: count }, (_, n) => ({
      key: `key-${n}`,
      side: n % 2,
      agent: n % 5 ? "mock" : "stubborn",
    }));
    world.#hosts = [world.#startHost(), world.#startHost()];
    await Promise.all(world.#hosts);
    return world;
  }

  /** The seed fixes the steps, though not how they interleave. */
  plan(count) {
    const hostKills = Math.max(2, Math.round(count / 400));
    return Array.from({ length: count }, (_, index) => {
      const dice = createHash("sha256").update(`${this.#seed}/${index}`).digest();
      const pick = (list, die) => list[dice.readUInt32BE(die * 4) % list.length];
      const killsHost = (index + 1) % Math.floor(count / (hostKills + 0.5)) === 0;
      return {
        action: killsHost ? "killHost" : pick(ACTIONS, 0),
        target: pick(this.#sessions, 1),
        shape: pick(QUIET_SHAPES, 2),
      };
    });
  }

  async perform({ action, target, shape }) {
    this.tally[action] = (this.tally[action] ?? 0) + 1;
    const stuck = setTimeout(STEP_LIMIT_MS, "stuck", { ref: false });
    try {
      assert.notEqual(
        await Promise.race([this.#act(action, target, shape), stuck]),
        "stuck",
        `${action} on ${target.key} never ended`,
      );
    } catch (error) {
      if (!INTERRUPTED.test(error.message))
        throw new Error(`${action} on ${target.key} failed`, { cause: error });
      this.tally.interrupted++;
    }
  }

  /** Every session must answer. A first turn may still meet an adapter that was just killed. */
  async wakeAll() {
    await this.#forEach(this.#sessions, async (target) => {
      await this.perform({ action: "wake", target });
      await this.#act("wake", target);
    });
  }

  async closeAll() {
    await this.#forEach(this.#sessions, (target) => this.#act("closeForGood", target));
  }

  async leases() {
    return (await this.#hosts[0]).call("listLeases");
  }

  async measureLastingHost() {
    const host = await this.#hosts[0];
    return {
      heap: await host.call("heapUsed"),
      descriptors: readdirSync(`/proc/${host.pid}/fd`).length,
    };
  }

  async #act(action, target, shape) {
    if (action === "killHost") return this.#killHost();
    const host = await this.#hosts[target.side];
    const handle = await host.call("ensureSession", session(target.key, { agent: target.agent }));
    const say = (text) => host.call("say", handle, text);

    if (action === "turn") await say("hello");
    if (action === "grow") await say(runPrompt(this.#scene.shape(shape)));
    if (action === "cancel") {
      const turn = say("hang");
      const ended = turn.then(
        () => true,
        () => true,
      );
      while (!(await Promise.race([ended, setTimeout(100)]))) await host.call("cancelTurn", handle);
      await turn;
    }
    if (action.startsWith("close") || action === "discard") {
      await host.call("closeSession", { handle, discardPersistentState: action === "discard" });
    }
    if (action.startsWith("kill")) {
      const { lease } = await host.call("findSession", target.key);
      if (lease) killMember(lease, action === "killAdapter" ? lease.adapterPid : lease.rootPid);
    }
    if (action === "wake") await say("awake?");
    // What was ended comes back, so that the number of live sessions holds up.
    else if (/^(close|discard|kill.*)$/.test(action)) await this.#act("wake", target);
  }

  /** Half of its wrappers die with it. */
  async #killHost() {
    const doomed = this.#hosts[1];
    this.#hosts[1] = (async () => {
      const host = await doomed;
      const leases = (await this.leases()).filter(
        (lease) => lease.host.pid === host.pid && !lease.endedAt,
      );
      process.kill(host.pid, "SIGSTOP");
      leases.forEach((lease, index) => index % 2 && killMember(lease, lease.rootPid));
      await host.kill();
      return this.#startHost();
    })();
    await this.#hosts[1];
    const lost = this.#sessions.filter(({ side }) => side === 1);
    await this.#forEach(lost, (target) => this.perform({ action: "wake", target }));
  }

  async #startHost() {
    const agents = {
      mock: this.#scene.agent("--can-close"),
      stubborn: this.#scene.agent("--ignore-eof", "--ignore-term"),
    };
    const host = await this.#scene.host({
      agents,
      eofGraceMs: 200,
      maxFinishedLeases: MAX_FINISHED,
    });
    await host.call("reapStartupOrphans");
    return host;
  }

  #forEach(targets, action) {
    const queue = targets.values();
    return Promise.all(
      [1, 2, 3].map(async () => {
        for (const target of queue) await action(target);
      }),
    );
  }
}

/** Pids are reused here, so even the soak checks before it kills. */
function killMember({ leaseId }, pid) {
  try {
    if (readFileSync(`/proc/${pid}/environ`, "utf8").includes(leaseId))
      signalIfRunning(pid, "SIGKILL");
  } catch (error) {
    if (error.code !== "ENOENT" && error.code !== "ESRCH") throw error;
  }
}
