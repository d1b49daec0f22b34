import { spawn } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { until } from "../support/wait.ts";
import { signalIfRunning } from "../support/witness.ts";

/**
 * Finds what a desk's scripts have started, even a daemon that hides its environment: each inherits
 * a limit that nothing here uses. They are all ended with the scene.
 */
export function trackLeftovers({ scene, start }) {
  const marker = randomInt(100_000, 800_000);
  function running(name) {
    return readdirSync("/proc").flatMap((pid) => {
      try {
        const read = (file) => readFileSync(`/proc/${pid}/${file}`, "utf8");
        const isOurs = new RegExp(`^Max msgqueue size +${marker} `, "m").test(read("limits"));
        const isMain = read("cmdline") !== "" && !read("cmdline").includes("--type=");
        return isOurs && isMain && [undefined, read("comm").trim()].includes(name) ? +pid : [];
      } catch {
        return [];
      }
    });
  }
  scene.defer(() =>
    until(
      "all have gone",
      () => running().map((pid) => signalIfRunning(pid, "SIGKILL")).length === 0,
    ),
  );

  return {
    running,
    /** Resolves once the script has run, to a function that lets its shell exit, and gives the status. */
    async begin(script) {
      const line = `ulimit -Sq ${marker}\n${script}\necho started; read line`;
      const program = await start(["bash", "-ec", line]);
      scene.defer(() => program.stdin.destroy());
      let output = "";
      for (const stream of [program.stdout, program.stderr]) {
        stream.on("data", (text) => (output += text));
      }
      await until("the script has run", () => output.includes("started\n"), 120_000).catch(() => {
        throw new Error(`The script did not finish:\n${output}`);
      });
      return () => (program.stdin.end("\n"), program.exited);
    },
  };
}

/** Gives a desk's user a display, and resolves to its name. */
export async function openDisplay({ scene, options }) {
  const screen = spawn("Xvfb", [
    "-displayfd",
    "1",
    "-noreset",
    "-nolisten",
    "tcp",
    "-nolisten",
    "unix",
  ]);
  scene.defer(() => screen.kill());
  return (options.env.DISPLAY = `:${String(await once(screen.stdout, "data")).trim()}`);
}

/** A row's `run`: a script leaves copies of a program, and `lives` counts those that outlast it. */
export function leaving(script, name, { hasDisplay = false, sessions = 1, variables } = {}) {
  return async (desk) => {
    if (hasDisplay) await openDisplay(desk);
    const { begin, running } = trackLeftovers(desk);
    let status;
    for (let session = 0; session < sessions; session++) {
      Object.assign(desk.options.env, variables?.(desk));
      const before = running(name);
      const finish = await begin(script);
      await until(`${name} runs`, () => running(name).some((pid) => !before.includes(pid)));
      status ||= await finish();
    }
    return { status, lives: running(name).length };
  };
}
