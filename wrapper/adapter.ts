import { fstatSync } from "node:fs";
import { errorCode, errorMessage } from "../platform/errors.ts";
import { signalAtOwnDeath } from "../platform/signal.ts";
import type { Command, Container, ContainOptions, Platform } from "../platform/types.ts";
import { isUnderHost, report, request } from "./host.ts";
import { print, warn, withoutSecrets } from "./output.ts";
import { GATEWAY_VARIABLE, handshakeLine, LEASE_VARIABLE, markOf } from "./protocol.ts";
import { STDOUT } from "./stdio.ts";
import { leaveHostsJob } from "./terminal.ts";

const leaseId = process.env[LEASE_VARIABLE];
const gatewayInstanceId = process.env[GATEWAY_VARIABLE];

/** Exits as a shell would if the command cannot be started. */
export async function startAdapter(
  platform: Platform,
  command: Command,
  options: ContainOptions,
): Promise<Container> {
  const mark = leaseId && gatewayInstanceId ? markOf({ leaseId, gatewayInstanceId }) : undefined;
  try {
    const container = await platform.contain(command, {
      ...options,
      mark,
      oomScoreAdj: request?.oomScoreAdj,
      limits: request?.limits,
      descriptors: isUnderHost ? request?.descriptors : "inherited",
    });
    const { adapterPid, groupId, exited } = container;
    if (request?.hostSession !== undefined) leaveHostsJob(platform, container);
    report({
      type: "started",
      adapterPid,
      processGroupId: groupId,
      fallbackReason: platform.fallbackReason,
      isInCgroup: container.isInCgroup,
    });
    void exited.then((status) =>
      report({ type: "exited", status, peakBytes: container.peakBytes?.() }),
    );
    return container;
  } catch (error) {
    report({ type: "failed", code: errorCode(error) });
    warn(explain(command[0], error));
    process.exit(errorCode(error) === "ENOENT" ? 127 : 126);
  }
}

function explain(program: string, error: unknown): string {
  const name = withoutSecrets(program);
  if (/^\w+=/.test(name)) return `"${name}" is not a program. To set a variable, put "env" first.`;
  if (errorCode(error) === "ENOENT") {
    return `"${name}" was not found. Install it, or give its full path.`;
  }
  const reason = errorMessage(error).split(program).join(name);
  return `"${name}" cannot be run (${reason}). Check that it is executable.`;
}

/**
 * With no host to do it better, a wrapper that is killed takes along what a client that killed the
 * command's group would have ended. All but the last step is done before the command starts.
 */
export function tieToOwnLife(
  platform: Platform,
  inTerminal: boolean,
): { onSpawned: (pid: number) => void; untie: () => void } {
  const sigkill = request ? undefined : signalAtOwnDeath(platform, "SIGKILL");
  const running = { exitCode: null, signalCode: null };
  return {
    onSpawned: (pid) =>
      sigkill?.aimAt(inTerminal ? { ownChild: { pid, ...running } } : { ownGroup: pid }),
    untie: () => sigkill?.callOff(),
  };
}

/** Only a program that reads the output can use a handshake. False if it could not be written. */
export function sendHandshake({ adapterPid, groupId }: Container): boolean {
  const output = fstatSync(STDOUT);
  if (output.isFile() || output.isCharacterDevice()) return true;
  const ids = { leaseId, gatewayInstanceId, rootPid: process.pid };
  try {
    print(handshakeLine({ version: 1, ...ids, adapterPid, processGroupId: groupId }));
    return true;
  } catch (error) {
    warn(`could not write the handshake: ${errorMessage(error)}`);
    return false;
  }
}
