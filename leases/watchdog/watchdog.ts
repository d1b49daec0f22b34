import { spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { Socket } from "node:net";
import { isDeepStrictEqual } from "node:util";
import type { Command } from "../../platform/types.ts";
import type { Emit } from "../events.ts";
import { backEndVariables } from "../start/request.ts";
import { describeFailure } from "../store/files.ts";
import { settlesWithin } from "../timing.ts";
import { ORDERS_VARIABLE, type Orders } from "./orders.ts";

/**
 * A line dismisses it. The end of its input means that the controller is gone. The command comes in
 * variables, so whoever kills every process with "node" or "acpx-wrapper" in its command misses it.
 */
const SCRIPT = 'trap "" HUP INT TERM; read -r _ || exec "$PROGRAM" "$FIRST" ${SECOND:+"$SECOND"}';
/** One that cannot start, or dies younger than this, is replaced only after a pause. */
const RESTART_PAUSE_MS = 1000;
const EXIT_LIMIT_MS = 1000;

/** A shell that waits on a pipe, and starts a reap if its controller dies with a lease unfinished. */
export class Watchdog {
  #shell: ChildProcess | undefined;
  #isWanted = false;
  #isFailing = false;
  #restart: NodeJS.Timeout | undefined;
  #env: NodeJS.ProcessEnv = {};
  readonly #emit: Emit;

  constructor(emit: Emit) {
    this.#emit = emit;
  }

  /** Replaces a shell that has other orders. Never fails: without one, the wrappers still watch their host. */
  post([PROGRAM, FIRST, SECOND]: Command, orders: Orders): void {
    const env = {
      ...backEndVariables(),
      PATH: "/usr/bin:/bin",
      ...{ PROGRAM, FIRST, SECOND },
      [ORDERS_VARIABLE]: JSON.stringify(orders),
    };
    if (!isDeepStrictEqual(env, this.#env)) void this.dismiss();
    [this.#env, this.#isWanted] = [env, true];
    this.#start();
  }

  #start(): void {
    if (this.#shell) return;
    clearTimeout(this.#restart);
    try {
      this.#shell = this.#spawn();
    } catch (error) {
      this.#report(error);
    }
  }

  async dismiss(): Promise<void> {
    const shell = this.#shell;
    [this.#shell, this.#isWanted] = [undefined, false];
    clearTimeout(this.#restart);
    if (!shell) return;
    shell.stdin?.end("\n");
    await settlesWithin(once(shell, "exit"), EXIT_LIMIT_MS);
  }

  #spawn(): ChildProcess | undefined {
    const shell = spawn("/bin/sh", ["-c", SCRIPT, "acpx-watchdog"], {
      cwd: "/",
      env: this.#env,
      stdio: ["pipe", "ignore", "ignore"],
      detached: true,
    }).on("error", (error) => this.#report(error));
    if (shell.pid === undefined) return undefined;
    this.#isFailing = false;

    const earliestRestart = performance.now() + RESTART_PAUSE_MS;
    shell.once("exit", () => {
      if (this.#shell !== shell) return;
      this.#shell = undefined;
      const pauseMs = Math.max(0, earliestRestart - performance.now());
      this.#restart = setTimeout(() => this.#start(), pauseMs).unref();
    });
    if (shell.stdin instanceof Socket) shell.stdin.on("error", () => undefined).unref();
    shell.unref();
    return shell;
  }

  /** Says so once, and tries again for as long as it is wanted. */
  #report(error: unknown): void {
    clearTimeout(this.#restart);
    if (this.#isWanted) this.#restart = setTimeout(() => this.#start(), RESTART_PAUSE_MS).unref();
    if (this.#isFailing) return;
    this.#isFailing = true;
    const risk = "a tree whose wrapper is killed with this host runs until the next reap";
    const reason = `the watchdog could not start (${describeFailure(error)}). Until it can, ${risk}`;
    this.#emit({ type: "problem", reason });
  }
}
