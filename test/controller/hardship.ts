import assert from "node:assert/strict";
import { runPrompt, session } from "../support/sessions.ts";

/** Closes a stubborn session after `spoil` has made life hard for its host. */
export async function closeInHardship(scene, spoil, cause, input = {}) {
  const agents = { mock: scene.agent("--ignore-eof", "--ignore-term") };
  const [host, bystander] = [await scene.host({ agents, eofGraceMs: 50 }), await scene.bystander()];
  const handle = await host.call("ensureSession", session());
  await host.call("say", handle, "a");
  await host.call("say", handle, runPrompt(scene.shape("daemon")));
  await scene.grown();
  await spoil(host, (await host.call("listLeases"))[0]);

  const { trees, problem } = await host.call("closeSession", { handle, ...input });

  assert.deepEqual(await scene.survivors(), []);
  assert.deepEqual(
    trees.map(({ outcome, ending }) => [outcome, ending.cause]),
    [["stopped", "closed"]],
  );
  for (const text of [problem, trees[0].problem]) assert.match(text, cause);
  const problems = (await host.call("events")).filter(({ type }) => type === "problem");
  for (const { reason } of problems) assert.match(reason, cause);
  await bystander.assertUntouched();
  return { host, handle };
}
