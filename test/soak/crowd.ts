import { spawn } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fixture } from "../support/paths.ts";

const LAST_PID = "/proc/sys/kernel/ns_last_pid";
const SIZE = 40;

/** Keeps pids wrapping, and a changing crowd of bystanders on those that sessions have just freed. */
export class Crowd {
  #present = [];
  #count = 0;
  #wraps = 0;
  #killed = [];
  #timers;
  #log;

  constructor(scene, highestPid) {
    this.#log = join(scene.folder, "bystanders.log");
    const wrap = () => {
      if (Number(readFileSync(LAST_PID, "utf8")) < highestPid) return;
      writeFileSync(LAST_PID, "10");
      this.#wraps++;
    };
    this.#timers = [setInterval(wrap, 20), setInterval(() => this.#rotate(), 100)];
    scene.defer(() => this.disperse());
  }

  #rotate() {
    // Every other one leads a group, as an adapter does.
    const options = { stdio: "ignore", detached: this.#count++ % 2 === 0 };
    const child = spawn("perl", [fixture("bystander.pl"), this.#log], options);
    child.once(
      "exit",
      (_, signal) => child.killed || this.#killed.push(`${child.pid} died by ${signal}`),
    );
    if (this.#present.push(child) > SIZE) this.#present.shift().kill("SIGKILL");
  }

  disperse() {
    this.#timers.forEach(clearInterval);
    for (const child of this.#present.splice(0)) child.kill("SIGKILL");
    const signals = readFileSync(this.#log, "utf8").split("\n").filter(Boolean);
    return {
      bystanders: this.#count,
      disturbed: [...this.#killed, ...signals],
      wraps: this.#wraps,
    };
  }
}
