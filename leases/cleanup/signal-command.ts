import { sendSignal } from "../../platform/signal.ts";
import { summarize, type Emit } from "../events.ts";
import type { Observer } from "../proof/observer.ts";
import { Cleanup, type Target } from "./cleanup.ts";
import { look } from "./look.ts";

/** Signals a lease's command and nothing else, if it is proven to be running. Never rejects. */
export async function signalCommand(
  { observer, emit }: { observer: Observer; emit: Emit },
  target: Target,
  signal: NodeJS.Signals,
): Promise<boolean> {
  const cleanup = new Cleanup(target, observer.system, emit);
  const evidence = await look(observer, [cleanup]);
  const command = cleanup.verdict.members.find(
    ({ pid, parentPid }) => pid === target.lease?.adapterPid && parentPid === cleanup.root?.pid,
  );
  if (!command || evidence instanceof Error) return false;
  const proven = { process: command, seenIn: evidence.table };
  const outcome = await sendSignal(observer.system, proven, signal).catch(() => undefined);
  if (outcome !== "sent") return false;
  const reason = "its host asked for it";
  emit({ ...target.subject, type: "signalled", process: summarize(command), signal, reason });
  return true;
}
