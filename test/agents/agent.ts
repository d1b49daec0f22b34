import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { createScene } from "../support/scene.ts";
import { session } from "../support/sessions.ts";
import { shellLine } from "../support/shell.ts";
import { until } from "../support/wait.ts";
import { signalIfRunning, treeOf } from "../support/witness.ts";
import { startModel } from "./model.ts";
import { settle } from "./vendors.ts";

/** Three agents start at once, and each is a large program. */
export const SLOW_MS = 180_000;
export const KEY = "agent:main:acp:real";

/** A host in a process of its own, with one session of a real agent. */
export async function openAgent(t, vendor, overrides = {}) {
  const scene = createScene(t);
  const model = await startModel(vendor);
  scene.defer(model.close);
  const env = settle(vendor, join(scene.folder, "home"), model.url);
  const options = {
    agents: { [vendor.name]: vendor.command },
    permissionMode: "approve-all",
    startupTimeoutMs: SLOW_MS,
    // A user's default, in place of the scene's short one.
    graceMs: undefined,
    // As on a Gateway.
    lateOutputMs: 0,
    tellAgents: true,
    ...overrides,
  };

  const agent = {
    scene,
    model,
    async startHost() {
      agent.host = await scene.host(options, { env: { ...env, FIXTURE_SECONDS: "600" } });
      await agent.host.call("reapStartupOrphans");
      await agent.ensure();
    },
    async ensure() {
      agent.handle = await agent.host.call("ensureSession", session(KEY, { agent: vendor.name }));
    },
    say(text, ...answers) {
      model.willAnswer(...answers);
      return agent.host.call("say", agent.handle, text);
    },
    /** Resolves once the tool is running, to a turn that will not end by itself. */
    async startLongTool(text) {
      const turn = agent.say(text, { shell: shellLine(scene.shape("polite")) });
      turn.catch(() => {});
      await scene.grown(SLOW_MS);
      return { turn };
    },
    /** Resolves once the engine, and a launcher of its own, are gone. */
    async killEngine() {
      const { rootPid, adapterPid } = await agent.lease();
      const engines = (await treeOf(rootPid)).filter(({ name }) => name === vendor.name);
      assert.ok(engines.length > 0);
      // Claude also runs its program for a moment, to check its login.
      for (const { pid } of engines) signalIfRunning(pid, "SIGKILL");
      const pids = engines.flatMap(({ pid, ppid }) => (ppid === adapterPid ? pid : [pid, ppid]));
      await until(
        "its engine has been collected",
        () => !pids.some((pid) => existsSync(`/proc/${pid}`)),
      );
    },
    lease: async () => (await agent.host.call("listLeases")).findLast(({ role }) => !role),
  };
  await agent.startHost();
  return agent;
}
