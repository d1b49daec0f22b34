import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { fixture } from "./paths.ts";

/** A host on a thread of this process, which has opened the session and said the text. */
export async function startWorkerHost(options, session, text) {
  const workerData = { options, session, text };
  const worker = new Worker(fixture("worker-host.mjs"), { workerData, execArgv: [] });
  await once(worker, "message");
  return worker;
}
