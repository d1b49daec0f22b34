import type { ChildProcess } from "node:child_process";
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { isDeepStrictEqual } from "node:util";
import type { Command } from "../../platform/types.ts";
import type { SpawnPlan } from "../launch/launches.ts";

/** What `child_process.spawn` hands to the `ChildProcess` that it has just announced. */
type SpawnRequest = {
  file: string;
  args: string[];
  envPairs: string[];
  detached?: boolean;
  windowsVerbatimArguments?: boolean;
};
type Spawner = ChildProcess & { spawn(request: SpawnRequest): unknown };

/**
 * Makes the spawn of `expected` that is about to happen start the plan instead.
 *
 * ACPX's hooks cannot change a command, and the command decides both its vendor behaviour and
 * whether a record is reset. So ACPX keeps the adapter's own command throughout, and the one child
 * object is redirected as it starts. This lasts for the current run of microtasks, in which ACPX
 * goes from its hook to its spawn, and touches no other child.
 */
export function redirectSpawn(
  expected: Command,
  plan: SpawnPlan,
  onOutcome: (child: ChildProcess | undefined) => void,
): void {
  let redirected = false;

  function onChild(message: unknown): void {
    const child = (message as { process: Spawner }).process;
    const spawn = child.spawn.bind(child);
    child.spawn = (request) => {
      if (redirected || !isDeepStrictEqual(request.args, expected)) return spawn(request);
      const result = spawn(applyPlan(request, plan));
      redirected = true;
      onOutcome(child.pid === undefined ? undefined : child);
      return result;
    };
  }

  subscribe("child_process", onChild);
  process.nextTick(() => {
    unsubscribe("child_process", onChild);
    if (!redirected) onOutcome(undefined);
  });
}

function applyPlan(request: SpawnRequest, plan: SpawnPlan): SpawnRequest {
  const { command, environment, detached } = plan;
  // Windows would take a name in another case for the same variable.
  const inherited = request.envPairs.filter(
    (pair) => !Object.hasOwn(environment, pair.slice(0, pair.indexOf("=")).toUpperCase()),
  );
  const added = Object.entries(environment).flatMap(([name, value]) =>
    value === undefined ? [] : `${name}=${value}`,
  );
  const envPairs = [...inherited, ...added];
  // A line that ACPX escaped for `cmd.exe` travels as one quoted argument. The wrapper unpacks it.
  const quoting = { windowsVerbatimArguments: false };
  return { ...request, ...quoting, file: command[0], args: [...command], envPairs, detached };
}
