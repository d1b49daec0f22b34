/** The real Claude, held to its cap by the kernel. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { assertToldOfHog, hogTurn } from "../agents/hog.ts";
import { CLAUDE } from "../agents/vendors.ts";
import { OPENCLAW_SETTINGS, startHost } from "./hosts.ts";
import { bootGuest } from "./machine.ts";

/** Claude itself is then larger than its command can get, so the kernel would kill Claude. */
const CAP = 400 * 2 ** 20;

test("Claude runs a command that passes the cap, and finishes the turn with its dev server alive", async (t) => {
  const guest = await bootGuest("bookworm", { withClaude: true });
  t.after(() => guest.stop());
  const place = { name: "openclaw", kind: "user", settings: OPENCLAW_SETTINGS };
  const options = {
    claudeEnv: CLAUDE.env(),
    maxMemoryBytes: CAP,
    tellAgents: true,
    lateOutputMs: 0,
    terminal: false,
  };
  const host = await startHost(guest, place, options);
  const tree = `${host.folder}/tree`;
  const server = ["node", "/opt/package/test/fixtures/web-server.mjs", tree];

  await host.call("willAnswer", ...hogTurn(server, `${tree}/port`), { text: "The cap." });
  const reply = await host.say("claude", "Test it.", "claude");
  await host.say("claude", "What happened?");
  assertToldOfHog(reply, await host.call("lastConversation"));

  const port = await guest.sh(`cat ${tree}/port`);
  assert.equal(
    await host.node(`fetch("http://127.0.0.1:${port}").then((r) => r.text()).then(console.log)`),
    "alive",
  );
  const [{ cgroup, state }, ...others] = await host.leasesOf("claude");
  assert.deepEqual([state, others], ["open", []]);
  assert.ok(Number(await guest.sh(`cat ${cgroup}/memory.peak`)) <= CAP);
  t.diagnostic((await host.call("stops"))[0].reason);
});
