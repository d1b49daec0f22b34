import type { ProcessDetails, ProcessIdentity } from "../types.ts";
import type { Handle, WindowsCalls } from "./calls.ts";
import { ACCESS, birthOf, exitCodeOf, withProcess } from "./handle.ts";
import { splitCommandLine } from "./quoting.ts";

const PROCESS_BASIC_INFORMATION = 0;
const LONGEST_PATH = 32_768;
const LARGEST_ENVIRONMENT_BYTES = 4 * 1024 * 1024;

/** Offsets along the way from a process's basic information to its parameters, and in those. */
const AT = {
  environmentBlock: 0x8,
  parameters: 0x20,
  commandBytes: 0x70,
  command: 0x78,
  environment: 0x80,
  environmentBytes: 0x3f0,
};

/** Undefined for a process that this one may not look at. */
export function readDetails(
  calls: WindowsCalls,
  { pid, birth }: ProcessIdentity,
): ProcessDetails | "gone" | undefined {
  const details = withProcess(calls, pid, ACCESS.query, (handle) => {
    if (birthOf(calls, handle) !== birth) return "gone";
    const executable = readExecutable(calls, handle);
    // The first handle keeps the pid from being reused, so the second is to the same process.
    const parameters = isPartOfWindows(executable)
      ? {}
      : withProcess(calls, pid, ACCESS.query | ACCESS.readMemory, (readable) =>
          readParameters(calls, readable),
        );
    if (exitCodeOf(calls, handle) !== undefined) return "gone";
    return { executable, ...(typeof parameters === "object" && parameters) };
  });
  return details === "denied" ? undefined : details;
}

function readExecutable(calls: WindowsCalls, handle: Handle): string | undefined {
  const path = Buffer.allocUnsafe(LONGEST_PATH * 2);
  const length = Uint32Array.of(LONGEST_PATH);
  if (!calls.QueryFullProcessImageNameW(handle, 0, path, length)) return undefined;
  return path.toString("utf16le", 0, Number(length[0]) * 2);
}

/** Such a program is never a wrapper, and reading its memory would alarm security software. */
function isPartOfWindows(executable: string | undefined): boolean {
  const folder = `${process.env.SystemRoot ?? "C:\\Windows"}\\System32\\`;
  return executable?.toLowerCase().startsWith(folder.toLowerCase()) ?? true;
}

/** Windows shows a command line and an environment only in the process's own memory. */
function readParameters(calls: WindowsCalls, handle: Handle): ProcessDetails {
  function follow(from: Buffer | undefined, pointerAt: number, bytes: number): Buffer | undefined {
    if (!from || bytes > LARGEST_ENVIRONMENT_BYTES) return undefined;
    const to = Buffer.alloc(bytes);
    const address = from.readBigInt64LE(pointerAt);
    return calls.ReadProcessMemory(handle, address, to, bytes, null) ? to : undefined;
  }

  const basics = Buffer.alloc(48);
  calls.NtQueryInformationProcess(handle, PROCESS_BASIC_INFORMATION, basics, basics.length, null);
  const block = follow(basics, AT.environmentBlock, AT.parameters + 8);
  const parameters = follow(block, AT.parameters, AT.environmentBytes + 8);
  if (!parameters) return {};

  const command = follow(parameters, AT.command, parameters.readUInt16LE(AT.commandBytes));
  const variables = follow(
    parameters,
    AT.environment,
    parameters.readUInt32LE(AT.environmentBytes),
  );
  return {
    argv: command && splitCommandLine(command.toString("utf16le")),
    environment: variables?.toString("utf16le").split("\0\0")[0]?.split("\0"),
  };
}
