// Run by run.ts, in the sandbox.
import assert from "node:assert/strict";
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { execa } from "execa";
import { CLI } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { session } from "../support/sessions.ts";
import { until } from "../support/wait.ts";
import { treeOf } from "../support/witness.ts";
import { KEY, openAgent, SLOW_MS } from "./agent.ts";
import { createLeaks, stillRunning } from "./leaks.ts";
import { CODEX, GEMINI, VENDORS } from "./vendors.ts";

const ENDINGS = [
  {
    name: "a close",
    cause: "closed",
    end: ({ host, handle }) => host.call("closeSession", { handle }),
    reopen: (agent) => agent.ensure(),
  },
  {
    name: "an idle release",
    cause: "idle",
    end: ({ host }) => host.call("configure", { idleTimeoutMs: 1 }),
  },
  {
    name: "an operator's stop",
    cause: "stopped",
    end: ({ scene }) => execa(process.execPath, [CLI, "stop", KEY, "--state-dir", scene.stateDir]),
  },
  {
    name: "a SIGKILL of the host in the middle of a tool",
    cause: "host-died",
    async begin(agent) {
      await agent.startLongTool("Run the build.");
      const jobs = join(agent.scene.stateDir, "notes", `${(await agent.lease()).leaseId}.jobs`);
      await until("its host has seen it", () => readFileSync(jobs, "utf8").includes("perl"));
    },
    end: ({ host }) => host.kill(),
    reopen: (agent) => agent.startHost(),
    told: /cut off, because the agent's host died.*stopped: \\?"perl\\?"\./,
  },
];

describe("an agent with no login", { concurrency: true }, () => {
  for (const { vendor, error } of [
    { vendor: CODEX, error: /codex-acp.*Authentication required/s },
    { vendor: GEMINI, error: /gemini.*API key/s },
  ]) {
    test(`${vendor.name} says so, and leaves nothing`, async (t) => {
      const scene = createScene(t);
      const options = { agents: { mock: vendor.command }, startupTimeoutMs: SLOW_MS };
      const host = await scene.host(options, { env: { HOME: scene.folder } });
      await assert.rejects(host.call("ensureSession", session()), error);
      const { state, ending } = (await host.call("listLeases")).at(-1);
      assert.deepEqual([state, ending.cause], ["closed", "failed-to-start"]);
      const { trees } = await host.call("reapStartupOrphans");
      assert.deepEqual(trees, []);
    });
  }
});

describe("a real agent", { concurrency: true }, () => {
  for (const vendor of VENDORS) {
    describe(vendor.name, { concurrency: 1 }, () => {
      test("keeps its server and daemon through a cancel, and loses them at a close", async (t) => {
        const agent = await openAgent(t, vendor);
        const { scene, model, host, handle } = agent;
        const [leaks, bystander] = [createLeaks(scene), await scene.bystander()];
        const reply = await agent.say("Start them.", { shell: leaks.command }, { text: "Done." });
        assert.match(reply, /Done\.$/);
        assert.match(model.lastConversation(), leaks.output);
        const lease = await agent.lease();

        const { turn } = await agent.startLongTool("Run the build.");
        await host.call("cancelTurn", handle);
        await turn;
        assert.match(await agent.say("Are you there?", { text: "Yes." }), /Yes\.$/);
        assert.deepEqual(await agent.lease(), lease);
        await leaks.assertUntouchedIn(lease);
        const signals = (await host.call("events")).filter(
          ({ type, leaseId }) => type === "signalled" && leaseId === lease.leaseId,
        );
        assert.deepEqual(signals, []);

        const tree = await treeOf(lease.rootPid);
        await host.call("closeSession", { handle });
        assert.deepEqual([await stillRunning(tree), await scene.survivors()], [[], []]);
        assert.equal((await agent.lease()).state, "closed");
        await bystander.assertUntouched();
      });

      test("takes its first message after a close, and says so if it has lost a conversation", async (t) => {
        const agent = await openAgent(t, vendor);
        const { scene, host } = agent;
        await host.call("closeSession", { handle: agent.handle });
        assert.match(await agent.say("The word is marmalade.", { text: "Noted." }), /Noted\.$/);

        await host.call("closeSession", { handle: agent.handle });
        rmSync(join(scene.folder, "home", vendor.transcripts), { recursive: true });
        await assert.rejects(agent.say("Hello?"), /cannot be resumed.*discardPersistentState/s);
      });

      for (const { name, cause, begin, end, reopen, told } of ENDINGS) {
        test(`remembers its conversation after ${name}`, async (t) => {
          const agent = await openAgent(t, vendor);
          await agent.say("The word is marmalade.", { text: "I have noted the preserve." });
          await begin?.(agent);
          const { leaseId, rootPid } = await agent.lease();
          const tree = await treeOf(rootPid);
          assert.ok(tree.length >= 3, "the wrapper, the adapter and its engine");

          await end(agent);
          await until("the tree is gone", async () => (await stillRunning(tree)).length === 0);
          await reopen?.(agent);

          assert.match(await agent.say("What was it?", { text: "A jam." }), /A jam\.$/);
          assert.match(agent.model.lastConversation(), /marmalade.*preserve.*What was it/);
          const [note = ""] =
            /\[A note from the host.*?\]/.exec(agent.model.lastConversation()) ?? [];
          // Codex runs shells of its own just after its start, so any ending may name a job.
          if (told) assert.match(note, told);
          else assert.doesNotMatch(note, /cut off/);
          const leases = await agent.host.call("listLeases");
          assert.equal(leases.find((lease) => lease.leaseId === leaseId).ending.cause, cause);
        });
      }
    });
  }
});
