import { randomUUID } from "node:crypto";
import { fileURLToPath } from "node:url";
import { createController, sendMessage, type AcpSessionRow } from "../controller/index.ts";
import { assertOwnState, inspectState } from "../operator/index.ts";
import { escapeControls } from "../platform/escape.ts";
import { drawKey, drawLease, drawTree } from "./draw.ts";
import { EXIT, UsageError } from "./exit.ts";
import { print, printJson, warn, warnOfProblem } from "./print.ts";
import { drawOutcome, drawReport } from "./report.ts";
import { findStateDir, type CommonOptions } from "./state-dir.ts";

export type RunOptions = CommonOptions & { agent?: string; session?: string; prompt: string };

export const EXAMPLE_AGENT = [
  process.execPath,
  fileURLToPath(new URL("example-agent.js", import.meta.url)),
];

export async function run(adapter: string[], options: RunOptions): Promise<number> {
  if (options.agent !== undefined && adapter.length > 0) {
    throw new UsageError('Give either --agent or a command after "--", not both.');
  }
  const agent = options.agent ?? (adapter.length > 0 ? "adapter" : "example");
  const sessionKey = options.session?.trim() ?? `run-${randomUUID().slice(0, 8)}`;
  const stateDir = findStateDir(options);
  const agents = { example: EXAMPLE_AGENT, ...(adapter.length > 0 && { adapter }) };
  const say = options.json ? () => undefined : print;

  assertOwnState({ stateDir });
  const { controller } = await createController(
    { stateDir, agents, onEvent: warnOfProblem },
    { isGuest: true },
  );
  const interrupts = listenForInterrupts();
  try {
    await controller.reapStartupOrphans();
    const row =
      options.session === undefined ? undefined : await controller.findSession(sessionKey);
    if (row) assertResumable(row, agent === "example");
    const opening = controller.ensureSession({
      sessionKey,
      agent,
      mode: "persistent",
      cwd: row?.cwd,
    });
    const handle = await Promise.race([opening, interrupts.first]);
    if (!handle) return EXIT.interrupted;

    say(`${drawKey(sessionKey)}  agent ${escapeControls(agent)}`, "");
    void interrupts.first.then(() => controller.cancelTurn(handle)).catch(() => undefined);
    const replying = sendMessage(controller.runtime, handle, options.prompt, (text) => {
      if (!options.json) process.stdout.write(escapeControls(text, "\n\t"));
    });
    const turn = await Promise.race([replying, interrupts.second]);
    if (turn?.result.status === "failed") warn(turn.result.error.message);
    say("", ...(turn?.result.status === "cancelled" ? ["The turn was cancelled."] : []), "");

    const live = (await inspectState({ stateDir, cpuWatchMs: 0 })).trees.filter(
      (tree) => tree.sessionKey === sessionKey,
    );
    for (const { leaseId, processes } of live)
      say(`${drawLease({ leaseId })} is open`, ...drawTree(processes));
    const { trees } = await controller.closeSession({ handle });
    for (const tree of trees) {
      const state = tree.outcome === "stopped" ? "closed" : drawOutcome(tree);
      say(`${drawLease(tree)} is ${state}`, ...drawReport(tree));
    }

    if (options.json)
      printJson({ sessionKey, reply: turn?.text, result: turn?.result, live, trees });
    if (!turn || turn.result.status === "cancelled") return EXIT.interrupted;
    if (turn.result.status === "failed") return EXIT.failed;
    return trees.some(({ outcome }) => outcome === "incomplete") ? EXIT.attention : EXIT.ok;
  } finally {
    await controller.shutdown();
  }
}

/** Refuses a session that a live host is running, or whose conversation the example would replace. */
function assertResumable(
  { key, lease, agent, messageCount }: AcpSessionRow,
  isExample: boolean,
): void {
  if (lease) {
    throw new Error(
      `Session "${key}" is in use; "acpx-lifecycle ps" shows it. End it with "acpx-lifecycle stop", or choose another key.`,
    );
  }
  if (isExample && agent !== "example" && messageCount > 0) {
    throw new UsageError(
      `Session "${key}" is another agent's. Name that with --agent or after "--", or choose another key.`,
    );
  }
}

/** Any other death of this process is left to the wrapper, which is watching for it. */
function listenForInterrupts(): { first: Promise<undefined>; second: Promise<undefined> } {
  const [first, second] = [Promise.withResolvers<undefined>(), Promise.withResolvers<undefined>()];
  let count = 0;
  process.on("SIGINT", () => {
    if (++count === 1) warn("Cancelling the turn. Press Ctrl-C again to close the session.");
    (count === 1 ? first : second).resolve(undefined);
  });
  return { first: first.promise, second: second.promise };
}
