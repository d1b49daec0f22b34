import type { AcpProcessLaunch, AcpProcessLifecycle } from "acpx/runtime";
import type { Command } from "../../platform/types.ts";
import type { Launches } from "../launch/launches.ts";
import { redirectSpawn } from "./redirect.ts";
import { commandToRun } from "./stored-command.ts";

/** The session key on the lease of a `doctor` launch, which has no session. */
const DOCTOR_KEY = "acpx:doctor";
/** ACPX hands a `.cmd` file and its arguments to `cmd.exe` as one line, escaped with carets. */
const BATCH_WITH_ONE_FLAG = /^\/d \/s \/c "(?:\^.|[^ ^])+ \^+"(--\w+)\^+""$/;

/** Puts every process that ACPX launches under a wrapper with a lease. The host's hooks still run. */
export function createHooks(
  launches: Launches,
  host: AcpProcessLifecycle = {},
): AcpProcessLifecycle {
  const admissions = new Map<string, Promise<void>>();

  return {
    ...host,
    async onBeforeSpawn(request) {
      await host.onBeforeSpawn?.(request);
      const command: Command = [request.command, ...request.args];
      const handshake = !isProbe(request);
      const sessionKey = "sessionKey" in request.scope ? request.scope.sessionKey : DOCTOR_KEY;
      const { launch, plan } = await launches.open(sessionKey, commandToRun(command), handshake);

      redirectSpawn(command, plan, (child) => {
        if (!child) return void launch.stop("it was never spawned");
        const admission = launch.admit(child, handshake);
        admissions.set(request.launchId, admission);
        // ACPX skips `onSpawned` once it is shutting down.
        admission.catch(() => undefined);
      });
    },
    async onSpawned(started) {
      const admission = admissions.get(started.launchId);
      admissions.delete(started.launchId);
      if (!admission) {
        throw new Error(
          "the agent started without its wrapper, so this Node or ACPX is not supported",
        );
      }
      await admission;
      await host.onSpawned?.(started);
    },
  };
}

/** ACPX runs `gemini --version` and `copilot --help`, and parses all that they print. */
function isProbe({ args }: AcpProcessLaunch): boolean {
  const own = args.length === 1 ? args[0] : BATCH_WITH_ONE_FLAG.exec(args.join(" "))?.[1];
  return own === "--version" || own === "--help";
}
