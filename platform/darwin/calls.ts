import { getSystemErrorName } from "node:util";
import type { Koffi } from "../koffi.ts";
import { FUNCTIONS, type Field } from "./layout.ts";

type Call = (...args: unknown[]) => number;
type Name = keyof typeof FUNCTIONS;

/** It came with macOS 14.2. */
const OPTIONAL = "proc_signal_with_audittoken";

export type DarwinCalls = Record<Exclude<Name, typeof OPTIONAL>, Call> & {
  [OPTIONAL]?: Call;
  errno(): number;
  /** The error of the call that has just failed. */
  failure(name: Name): Error;
};

/** The functions come from libSystem, which every process has loaded, or from a stand-in for it. */
export function bindDarwinCalls(koffi: Koffi, standIn: string | undefined): DarwinCalls {
  const library = koffi.load(standIn ?? null);
  const calls: Partial<DarwinCalls> = {
    errno: () => koffi.errno(),
    failure(name) {
      const code = getSystemErrorName(-koffi.errno());
      return Object.assign(new Error(`${name} failed with ${code}`), { code });
    },
  };
  for (const [name, prototype] of Object.entries(FUNCTIONS)) {
    try {
      calls[name as Name] = library.func(prototype);
    } catch (error) {
      if (name !== OPTIONAL) throw error;
    }
  }
  return calls as DarwinCalls;
}

/** How many bytes the kernel wrote, or would write if there is no buffer. Undefined on failure. */
export function sysctl(calls: DarwinCalls, name: number[], buffer?: Buffer): number | undefined {
  const size = BigUint64Array.of(BigInt(buffer?.length ?? 0));
  const status = calls.sysctl(Int32Array.from(name), name.length, buffer ?? null, size, null, 0);
  return status === 0 ? Number(size[0]) : undefined;
}

export function readNumber(struct: Buffer, [, offset, size]: Field): number {
  return size === 8 ? Number(struct.readBigUInt64LE(offset)) : struct.readUIntLE(offset, size);
}

export function writeNumber(struct: Buffer, [, offset, size]: Field, value: number): void {
  const bits = BigInt.asUintN(size * 8, BigInt(value));
  if (size === 8) struct.writeBigUInt64LE(bits, offset);
  else struct.writeUIntLE(Number(bits), offset, size);
}

/** A C string: what comes before the first NUL. */
export function readText(bytes: Buffer, [, offset, size]: Field = ["", 0, bytes.length]): string {
  return bytes.toString("utf8", offset, offset + size).replace(/\0.*/s, "");
}

/** The elements of an array of structs. */
export function split(bytes: Buffer, { size }: { size: number }): Buffer[] {
  return Array.from({ length: bytes.length / size }, (_, index) =>
    bytes.subarray(index * size, (index + 1) * size),
  );
}
