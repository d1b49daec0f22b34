import type { Koffi } from "../koffi.ts";

export type Handle = number;

/** The handle by which every process refers to itself. */
export const SELF: Handle = -1;

/**
 * Each call's result and parameters. Handles and foreign addresses are `intptr_t`, and structures
 * are buffers in their 64-bit layout.
 */
const KERNEL32 = {
  AssignProcessToJobObject: "int (intptr_t, intptr_t)",
  CloseHandle: "int (intptr_t)",
  CreateEventW: "intptr_t (void *, int, int, void *)",
  CreateJobObjectW: "intptr_t (void *, void *)",
  CreateProcessW:
    "int (str16, void *, void *, void *, int, uint32, void *, void *, void *, void *)",
  GetConsoleCP: "uint32 ()",
  GetExitCodeProcess: "int (intptr_t, void *)",
  GetLastError: "uint32 ()",
  GetProcessTimes: "int (intptr_t, void *, void *, void *, void *)",
  GetStdHandle: "intptr_t (int)",
  OpenProcess: "intptr_t (uint32, int, uint32)",
  QueryFullProcessImageNameW: "int (intptr_t, uint32, void *, void *)",
  QueryInformationJobObject: "int (intptr_t, int, void *, uint32, void *)",
  ReadProcessMemory: "int (intptr_t, intptr_t, void *, size_t, void *)",
  SetEvent: "int (intptr_t)",
  SetHandleInformation: "int (intptr_t, uint32, uint32)",
  SetInformationJobObject: "int (intptr_t, int, void *, uint32)",
  TerminateProcess: "int (intptr_t, uint32)",
  WaitForMultipleObjects: "uint32 (uint32, void *, int, uint32)",
};
const NTDLL = {
  NtQueryInformationProcess: "uint32 (intptr_t, int, void *, uint32, void *)",
  NtQuerySystemInformation: "uint32 (int, void *, uint32, void *)",
};

type Argument = number | bigint | string | ArrayBufferView | null;
type Call = {
  (...args: Argument[]): number;
  /** Makes the call on another thread. */
  async(...args: [...Argument[], (error: unknown, result: number) => void]): void;
};

export type WindowsCalls = Record<keyof typeof KERNEL32 | keyof typeof NTDLL, Call> & {
  addressOf(buffer: Buffer): bigint;
};

export function bindWindowsCalls(koffi: Koffi): WindowsCalls {
  function bind<Name extends string>(
    file: string,
    types: Record<Name, string>,
  ): Record<Name, Call> {
    const library = koffi.load(file);
    const calls = Object.entries<string>(types).map(([name, type]) => [
      name,
      library.func(type.replace("(", `${name}(`)),
    ]);
    return Object.fromEntries(calls) as Record<Name, Call>;
  }
  return {
    ...bind("kernel32.dll", KERNEL32),
    ...bind("ntdll.dll", NTDLL),
    addressOf: (buffer) => koffi.address(buffer),
  };
}

/** Describes the failure of the call that was just made. */
export function lastError(calls: WindowsCalls, attempt: string): Error {
  return new Error(`could not ${attempt}: Windows error ${calls.GetLastError()}`);
}
