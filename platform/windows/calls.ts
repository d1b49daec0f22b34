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
  CreateJobObjectW: "intptr_t (void *, void *)",
  CreateProcessW:
    "int (str16, void *, void *, void *, int, uint32, void *, void *, void *, void *)",
  GetConsoleCP: "uint32 ()",
  GetCurrentThreadId: "uint32 ()",
  GetExitCodeProcess: "int (intptr_t, void *)",
  GetFileType: "uint32 (intptr_t)",
  GetLastError: "uint32 ()",
  GetProcessTimes: "int (intptr_t, void *, void *, void *, void *)",
  GetStdHandle: "intptr_t (int)",
  OpenProcess: "intptr_t (uint32, int, uint32)",
  QueryFullProcessImageNameW: "int (intptr_t, uint32, void *, void *)",
  QueryInformationJobObject: "int (intptr_t, int, void *, uint32, void *)",
  ReadProcessMemory: "int (intptr_t, intptr_t, void *, size_t, void *)",
  RegisterWaitForSingleObject: "int (void *, intptr_t, void *, void *, uint32, uint32)",
  SetHandleInformation: "int (intptr_t, uint32, uint32)",
  SetInformationJobObject: "int (intptr_t, int, void *, uint32)",
  TerminateProcess: "int (intptr_t, uint32)",
};
const NTDLL = {
  NtQueryInformationFile: "uint32 (intptr_t, void *, void *, uint32, int)",
  NtQueryInformationProcess: "uint32 (intptr_t, int, void *, uint32, void *)",
  NtQuerySystemInformation: "uint32 (int, void *, uint32, void *)",
};
const NODE = { uv_get_osfhandle: "intptr_t (int)" };

const ERRNO_NAMES: Record<number, string> = { 5: "EACCES", 193: "ENOEXEC", 216: "ENOEXEC" };

type Argument = number | bigint | string | ArrayBufferView | null;
type Call = {
  (...args: Argument[]): number;
  /** Makes the call on another thread. */
  async(...args: [...Argument[], (error: unknown, result: number) => void]): void;
};

export type WindowsCalls = Record<keyof (typeof KERNEL32 & typeof NTDLL & typeof NODE), Call> & {
  addressOf(buffer: Buffer): bigint;
  /** An address that any thread can call, to have the function run on this one. */
  callbackFor(onCall: () => void): bigint;
};

export function bindWindowsCalls(koffi: Koffi): WindowsCalls {
  function bind<Name extends string>(
    file: string | null,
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
    ...bind(null, NODE),
    addressOf: (buffer) => koffi.address(buffer),
    callbackFor: (onCall) => koffi.register(onCall, koffi.pointer(koffi.proto("void", []))),
  };
}

/** Describes the failure of the call that was just made. */
export function lastError(calls: WindowsCalls, attempt: string): Error {
  const number = calls.GetLastError();
  const error = new Error(`could not ${attempt}: Windows error ${number}`);
  return Object.assign(error, { code: ERRNO_NAMES[number] });
}
