import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { fixture, WRAPPER } from "../support/paths.ts";
import { withScene } from "../support/scene.ts";
import { BASELINE, buildBaseline } from "./baseline.ts";
import { compare, report, timed } from "./measure.ts";

export const TINI = ["tini", "-s", "-g", "-p", "SIGTERM", "--"];
const OURS = [WRAPPER, "--no-handshake", "--"];
const IDLE_SECONDS = 30;
/** A device takes other paths through the wrapper than a pipe does. */
const FORMS = { "on pipes": "pipe", "with stdout on /dev/null": ["pipe", "ignore", "pipe"] };

export async function start() {
  const peers = {
    "node -e 0": [process.execPath, "-e", "0"],
    wrapper: [WRAPPER, "--", "true"],
    [`wrapper of ${BASELINE}`]: [await buildBaseline(), "--", "true"],
    tini: [...TINI, "true"],
  };
  for (const [form, stdio] of Object.entries(FORMS)) {
    const figures = await compare(200, peers, ([command, ...args]) =>
      timed(() => spawnSync(command, args, { stdio })),
    );
    report(`Start to exit, around true, ${form}`, figures, "ms", "node -e 0");
  }
}

export async function idle() {
  const wrappers = { wrapper: WRAPPER, [`wrapper of ${BASELINE}`]: await buildBaseline() };
  const inEachForm = ([name, path]) =>
    Object.entries(FORMS).map(([form, stdio]) => [
      `${name}, ${form}`,
      { command: [path, "--", "cat"], stdio },
    ]);
  const peers = {
    "bare Node": { command: [process.execPath, "-e", "process.stdin.resume()"] },
    ...Object.fromEntries(Object.entries(wrappers).flatMap(inEachForm)),
    tini: { command: [...TINI, "cat"] },
  };
  // Two of each, so that the program's own pages count as shared, as they do on a real host.
  const pairs = Object.values(peers).map(({ command: [program, ...args], stdio }) => [
    spawn(program, args, { stdio }),
    spawn(program, args, { stdio }),
  ]);
  const sum = (text, field) =>
    [...text.matchAll(field)].reduce((total, [, value]) => total + Number(value), 0);
  const switches = (pid) =>
    sum(
      readdirSync(`/proc/${pid}/task`)
        .map((task) => readFileSync(`/proc/${pid}/task/${task}/status`))
        .join(""),
      /ctxt_switches:\s+(\d+)/g,
    );
  const each = (measure) =>
    Object.fromEntries(
      Object.keys(peers).map((name, index) => [name, measure(pairs[index][0].pid, name)]),
    );

  await setTimeout(1000);
  const before = each(switches);
  await setTimeout(IDLE_SECONDS * 1000);
  report(
    `Wake-ups in ${IDLE_SECONDS} idle seconds`,
    each((pid, name) => switches(pid) - before[name]),
    "",
  );
  report(
    "Idle private memory",
    each(
      (pid) =>
        sum(readFileSync(`/proc/${pid}/smaps_rollup`, "utf8"), /^Private_\w+:\s+(\d+)/gm) / 1024,
    ),
    "MiB",
  );
  for (const child of pairs.flat()) child.stdin.end();
}

export async function throughput() {
  const [block, blocks] = [Buffer.alloc(2 ** 20), 512];
  const figures = await compare(
    41,
    { "direct pipe": [], wrapper: OURS, tini: TINI },
    async (front) => {
      const [command, ...args] = [...front, "cat"];
      const child = spawn(command, args);
      child.stdin.write("ready");
      await once(child.stdout, "data");
      const elapsed = await timed(async () => {
        const { promise, resolve } = Promise.withResolvers();
        let left = block.length * blocks;
        child.stdout.on("data", (chunk) => (left -= chunk.length) === 0 && resolve());
        for (let sent = 0; sent < blocks; sent++)
          if (!child.stdin.write(block)) await once(child.stdin, "drain");
        await promise;
      });
      child.stdin.end();
      await once(child, "exit");
      return blocks / (elapsed / 1000);
    },
  );
  report("Throughput, there and back through cat", figures, "MiB/s", "direct pipe");
}

export async function hostDeath() {
  const peers = {
    "wrapper, polite tree": [OURS, "polite"],
    "wrapper, polite tree and the wrapper itself": [OURS, "polite", "stderr"],
    "tini, polite tree and tini itself": [TINI, "polite"],
    "wrapper, stubborn tree (grace 1000 ms)": [OURS, "own-session"],
  };
  const figures = await compare(31, peers, ([front, shape, stream = "stdout"]) =>
    withScene(async (scene) => {
      const command = [...front, "sh", "-c", '"$@"; exit', "sh", ...scene.shape(shape)];
      const host = spawn(process.execPath, [
        fixture("parent.mjs"),
        join(scene.folder, "pid"),
        ...command,
      ]);
      await scene.grown();
      // A pipe closes when its last holder has gone. The wrapper holds stderr, and not stdout.
      return timed(() => (host.kill("SIGKILL"), once(host[stream].resume(), "close")));
    }),
  );
  report("Host SIGKILLed, until its tree is gone", figures, "ms");
}
