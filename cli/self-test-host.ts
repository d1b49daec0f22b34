/** A host for one of the doctor's self-tests: it grows a stubborn tree, and ends it in one way. */
import { writeSync } from "node:fs";
import { createLifecycleController, sendMessage } from "../controller/index.ts";
import { findChildren, killRoot } from "../operator/index.ts";
import { EXAMPLE_AGENT } from "./run.ts";

const [stateDir = "", ending] = process.argv.slice(2);
const finished = Promise.withResolvers<undefined>();
const controller = await createLifecycleController({
  stateDir,
  graceMs: 200,
  agents: { example: [...EXAMPLE_AGENT, "--daemon"] },
  onEvent: ({ type }) => {
    if (type === "finished" || type === "refused") finished.resolve(undefined);
  },
});

const handle = await controller.ensureSession({
  sessionKey: `self-test-${process.pid}`,
  agent: "example",
  mode: "persistent",
});
const reply = await sendMessage(controller.runtime, handle, "");
const lease = (await controller.findSession(handle.sessionKey))?.lease;
const helperPid = Number(/pid (\d+)/.exec(reply.text)?.[1]);
if (!lease || !helperPid) throw new Error("the example agent did not start its helper");
const pids = [lease.rootPid, lease.adapterPid, helperPid];
const { containment } = controller;
writeSync(1, JSON.stringify({ containment, pids, children: await findChildren() }));

if (ending === "close") await controller.closeSession({ handle });
if (ending === "wrapper") {
  const keepAlive = setInterval(() => undefined, 1000);
  await Promise.all([killRoot({ stateDir }, lease), finished.promise]);
  clearInterval(keepAlive);
}
// Without a shutdown, this is a host's death.
process.exit();
