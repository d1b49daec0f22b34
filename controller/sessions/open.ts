import { statSync } from "node:fs";
import { z } from "zod";
import { errorCode } from "../../platform/errors.ts";
import type { SessionOwnerFields } from "../../visibility/index.ts";
import { recordIdOf } from "../acpx/handles.ts";
import type { AcpRuntimeEnsureInput, AcpRuntimeHandle, ControlledRuntime } from "../acpx/types.ts";
import type { Errand } from "../launch/launches.ts";
import { parseInput } from "../options.ts";
import { settlesWithin } from "../timing.ts";
import { resolveOwner } from "./owner.ts";
import type { Services } from "./services.ts";

export type EnsureSessionInput = AcpRuntimeEnsureInput & SessionOwnerFields;

const inputSchema = z.object({
  sessionKey: z.string().trim(),
  agent: z.string(),
  mode: z.enum(["persistent", "oneshot"]),
});

/** Throws if the input is malformed. */
export function sessionKeyOf(input: EnsureSessionInput): string {
  return parseInput(inputSchema, input, "input for ensureSession").sessionKey;
}

/** On failure, nothing that it launched is left, and the error says what the agent said. */
export async function openSession(
  services: Services,
  input: EnsureSessionInput,
): Promise<AcpRuntimeHandle> {
  const { context, engine } = services;
  const sessionKey = sessionKeyOf(input);
  const owner = resolveOwner(context, sessionKey, input);
  const errand: Errand = { launches: [] };

  async function open(): Promise<AcpRuntimeHandle> {
    const handle = await engine.ensure(input);
    const recordId = recordIdOf(handle);
    await context.owners.update({ sessionKey, agent: input.agent, recordId, owner });
    return handle;
  }
  return startUp(services, errand, open).catch((error: unknown) => {
    // The error keeps its class and code, which hosts act on.
    if (error instanceof Error) error.message = explain(services, input, errand, error);
    throw error;
  });
}

export function runDoctor(services: Services): ReturnType<ControlledRuntime["doctor"]> {
  return startUp(services, { launches: [] }, () => services.engine.acpx.doctor());
}

/** Bounds a step that may launch an agent, and stops whatever it launched and did not keep. */
async function startUp<T>(
  { context, launches }: Services,
  errand: Errand,
  step: () => Promise<T>,
): Promise<T> {
  const { startupTimeoutMs } = context.settings;
  let unwanted = errand.launches;
  try {
    const result = launches.track(errand, step);
    if (!(await settlesWithin(result, startupTimeoutMs))) {
      const remedy = "Check that the command starts an ACP server, or raise startupTimeoutMs.";
      throw new Error(`it opened no ACP session in ${startupTimeoutMs} ms. ${remedy}`);
    }
    const value = await result;
    unwanted = unwanted.filter(({ hasSession }) => !hasSession);
    return value;
  } finally {
    errand.isAbandoned = true;
    await Promise.all(unwanted.map((launch) => launch.stop("it has no session", 0)));
  }
}

function explain(
  { engine }: Services,
  input: EnsureSessionInput,
  { launches }: Errand,
  error: Error,
): string {
  if (errorCode(error) === "ENAMETOOLONG") {
    return `ACPX names a file after the session key, so use a shorter key: ${error.message}`;
  }
  const last = launches.at(-1);
  if (!last) return error.message;

  const failure = `Agent "${input.agent}" (${engine.programOf(input.agent)}) did not start`;
  const cwd = engine.cwdOf(input);
  if (!statSync(cwd, { throwIfNoEntry: false })?.isDirectory()) {
    return `${failure}: its cwd, ${cwd}, is not a folder. Create it, or give another.`;
  }
  const tail = last.stderrTail.replace(/\s+/g, " ").trim();
  const note = error.message.includes(tail) ? "" : `\nIts stderr ended with: ${tail}`;
  return `${failure}: ${error.message}${note}`;
}
