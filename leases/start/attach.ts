import type { ProcessSystem } from "../../platform/types.ts";
import type { HostedTarget } from "../cleanup/targets.ts";
import { settlesWithin } from "../timing.ts";
import { explainExit, OUTDATED, StartError } from "./failure.ts";
import { checkHandshake, takeHandshake } from "./handshake.ts";
import { drained } from "./relay.ts";
import type { TreeRequest } from "./request.ts";
import type { WrapperProcess } from "./wrapper-process.ts";

const LONGEST_WAIT_MS = 30_000;
/** A wrapper reports on its channel just before its handshake. */
const CHANNEL_LAG_MS = 1000;

type Adapter = { adapterPid?: number; processGroupId?: number };
type Attachment = {
  wrapper: WrapperProcess;
  request: TreeRequest;
  /** The tree is being stopped, so there is no more to wait for. */
  interrupted: Promise<unknown>;
};

/** Puts a new wrapper and its command on their lease. Rejects if they must not be used. */
export async function attach(
  target: HostedTarget,
  system: ProcessSystem,
  attachment: Attachment,
): Promise<void> {
  const { wrapper } = attachment;
  const root = await system.find(wrapper.pid);
  // Until Node has collected the child, nothing else can have its pid.
  const rootBirth = wrapper.isRunning ? root?.birth : undefined;
  target.change({ rootPid: wrapper.pid, rootBirth });
  // A standby is about to report its command, so one write serves for both.
  if (!attachment.request.standby) await target.amend();

  const { adapterPid, processGroupId } = await findAdapter(target, system, attachment);
  target.change({ adapterPid, processGroupId });
  // A tree that is already empty is about to be stored as finished.
  if (!wrapper.reports.empty) await target.amend();
}

async function findAdapter(
  { lease }: HostedTarget,
  system: ProcessSystem,
  { wrapper, request, interrupted }: Attachment,
): Promise<Adapter> {
  const timeoutMs = Math.min(LONGEST_WAIT_MS, request.timeoutMs ?? Infinity);
  const handshake = request.isService ? takeHandshake(wrapper.stdout) : undefined;
  // A command that exits at once leaves the handshake behind, still to be read.
  const gone = wrapper.exited.then(() => drained());
  const answer = Promise.race([handshake ?? wrapper.commandStarted, gone, interrupted]);
  if (!(await settlesWithin(answer, timeoutMs))) {
    throw new StartError(`the wrapper gave no handshake in ${timeoutMs} ms`);
  }

  const line = await answer;
  if (typeof line === "string") {
    const adapter = await checkHandshake(line, lease, system);
    await settlesWithin(wrapper.commandStarted, CHANNEL_LAG_MS);
    if (wrapper.reports.started) return adapter;
    throw new StartError(`the wrapper ${OUTDATED}`);
  }
  if (wrapper.reports.started && !request.isService) return wrapper.reports.started;
  // Its output can end a moment before it does.
  await settlesWithin(Promise.race([wrapper.exited, interrupted]), timeoutMs);
  if (wrapper.isRunning) throw new StartError("it was stopped while it was starting");
  throw explainExit(wrapper, request);
}
