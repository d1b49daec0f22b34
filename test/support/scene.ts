import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createLifecycleController } from "acpx-lifecycle";
import { createSupervisor } from "acpx-lifecycle/leases";
import { startHost } from "./host.ts";
import { fixture } from "./paths.ts";
import { OWN_PERL } from "./systems.ts";
import { until } from "./wait.ts";
import { isLocked, isRunning, processesNaming, signalIfRunning } from "./witness.ts";

/** On macOS, a test can rely on these only if their environment shows. */
const perlFor = (shape) => (/^(daemon|kept)/.test(shape) ? OWN_PERL : "perl");

/** A folder for one test, and the means to grow process trees that are tied to it. */
export function createScene(t, name = "scene") {
  const top = realpathSync(mkdtempSync(join(tmpdir(), "lifecycle-")));
  const folder = join(top, name);
  /** Every fixture of the session's tree has this path in its command. */
  const treeFolder = join(top, "tree");
  for (const path of [folder, treeFolder]) mkdirSync(path);
  const read = (path) => (existsSync(path) ? readFileSync(path, "utf8") : "");

  const cleanUps = [];
  t.after(async () => {
    for (const cleanUp of cleanUps.reverse()) await cleanUp();
    if (process.platform !== "win32") {
      for (const { pid } of await processesNaming(treeFolder)) signalIfRunning(pid, "SIGKILL");
    }
    rmSync(top, { recursive: true, force: true, maxRetries: 10 });
  });

  const scene = {
    folder,
    treeFolder,
    stateDir: join(folder, "state"),
    events: [],
    defer: (cleanUp) => cleanUps.push(cleanUp),

    agent: (...flags) => [process.execPath, fixture("agent.mjs"), treeFolder, ...flags],
    agentLog: () => read(join(treeFolder, "agent.log")).split("\n").filter(Boolean),
    shape: (shape, perl = perlFor(shape)) => [perl, fixture("shapes.pl"), treeFolder, shape],
    /** Resolves to the pid of the shape's last process. */
    grown: async (timeoutMs) =>
      Number(await until("the tree has grown", () => read(join(treeFolder, "ready")), timeoutMs)),

    async survivors() {
      const named = (await processesNaming(treeFolder)).map(({ pid, name }) => `${name} ${pid}`);
      return (await isLocked(join(treeFolder, "lock"))) ? [...named, "a lock holder"] : named;
    },
    cleared: () => until("the tree is gone", async () => (await scene.survivors()).length === 0),

    /** A child of this process, in its group. Resolves to a check that nothing touched it. */
    async bystander({ detached = false } = {}) {
      const log = join(folder, `bystander-${cleanUps.length}.log`);
      const child = spawn("perl", [fixture("bystander.pl"), log], { stdio: "ignore", detached });
      cleanUps.push(() => child.kill("SIGKILL"));
      await until("the bystander is listening", () => existsSync(log));
      const assertUntouched = async () => {
        assert.ok(await isRunning(child.pid), "the bystander was killed");
        assert.equal(read(log), "", "the bystander was signalled");
      };
      return { pid: child.pid, assertUntouched };
    },

    options: (overrides = {}) => ({
      stateDir: scene.stateDir,
      cwd: folder,
      graceMs: 200,
      agents: { mock: scene.agent() },
      ...overrides,
    }),
    async controller(overrides) {
      const onEvent = (event) => scene.events.push(event);
      const controller = await createLifecycleController({ onEvent, ...scene.options(overrides) });
      cleanUps.push(() => controller.shutdown());
      return controller;
    },
    async supervisor(overrides) {
      const onEvent = (event) => scene.events.push(event);
      const { stateDir, graceMs } = scene.options();
      const supervisor = await createSupervisor({ stateDir, graceMs, onEvent, ...overrides });
      cleanUps.push(() => supervisor.shutdown());
      return supervisor;
    },
    async host(overrides, spawning) {
      const host = await startHost(scene.options(overrides), spawning);
      cleanUps.push(() => host.kill());
      return host;
    },
  };
  return scene;
}

/** A scene outside a test. */
export async function withScene(use) {
  let cleanUp;
  const scene = createScene({ after: (hook) => (cleanUp = hook) });
  try {
    return await use(scene);
  } finally {
    await cleanUp();
  }
}
