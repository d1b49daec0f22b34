import type { SessionOwnerFields } from "../../visibility/index.ts";
import { recordIdOf } from "../acpx/engine.ts";
import type { AcpRuntimeEnsureInput, AcpRuntimeHandle, ControlledRuntime } from "../acpx/types.ts";
import type { Launch } from "../launch/launch.ts";
import { settlesWithin } from "../timing.ts";
import { resolveOwner } from "./owner.ts";
import type { Services } from "./services.ts";

export type EnsureSessionInput = AcpRuntimeEnsureInput & SessionOwnerFields;

/** On failure, nothing that it launched is left, and the error says what the agent said. */
export async function openSession(
  services: Services,
  input: EnsureSessionInput,
): Promise<AcpRuntimeHandle> {
  const { context, engine } = services;
  const sessionKey = input.sessionKey.trim();
  const owner = resolveOwner(context, sessionKey, input);
  const started: Launch[] = [];
  const handle = await startUp(services, started, () => engine.ensure(input)).catch(
    (error: unknown) => {
      const last = started.at(-1);
      if (error instanceof Error && last) {
        // The error keeps its class and code, which hosts act on.
        const name = `Agent "${input.agent}" (${engine.programOf(input.agent)})`;
        error.message = `${name} did not start: ${error.message}${stderrNote(error, last)}`;
      }
      throw error;
    },
  );
  await context.owners.update({
    sessionKey,
    agent: input.agent,
    recordId: recordIdOf(handle),
    owner,
  });
  return handle;
}

export function runDoctor(services: Services): ReturnType<ControlledRuntime["doctor"]> {
  return startUp(services, [], () => services.engine.acpx.doctor());
}

/** Bounds a step that may launch an agent, and stops whatever it launched and did not keep. */
async function startUp<T>(
  { context, launches }: Services,
  started: Launch[],
  step: () => Promise<T>,
): Promise<T> {
  const { startupTimeoutMs } = context.settings;
  let unwanted = started;
  try {
    const result = launches.track(started, step);
    if (!(await settlesWithin(result, startupTimeoutMs))) {
      const remedy = "Check that the command starts an ACP server, or raise startupTimeoutMs.";
      throw new Error(`it opened no ACP session in ${startupTimeoutMs} ms. ${remedy}`);
    }
    const value = await result;
    unwanted = started.filter(({ recordId }) => recordId === undefined);
    return value;
  } finally {
    await Promise.all(unwanted.map((launch) => launch.stop("it has no session", 0)));
  }
}

function stderrNote(error: Error, { stderrTail }: Launch): string {
  const tail = stderrTail.replace(/\s+/g, " ").trim();
  return tail === "" || error.message.includes(tail) ? "" : `\nIts stderr ended with: ${tail}`;
}
