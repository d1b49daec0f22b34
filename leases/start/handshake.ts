import type { Readable } from "node:stream";
import * as z from "zod";
import type { ProcessSystem } from "../../platform/types.ts";
import { HANDSHAKE_PREFIX, type Handshake } from "../../wrapper/protocol.ts";
import type { AcpxProcessLease } from "../store/lease.ts";
import { StartError } from "./failure.ts";

const MAX_BYTES_BEFORE = 4 * 1024 * 1024;

/**
 * Takes the handshake out of the wrapper's stdout, and leaves every other byte for the host.
 * Undefined if the output ends first.
 */
export function takeHandshake(stdout: Readable): Promise<string | undefined> {
  const { promise: line, resolve, reject } = Promise.withResolvers<string | undefined>();
  let seen = Buffer.alloc(0);

  function onReadable(): void {
    seen = Buffer.concat([seen, (stdout.read() as Buffer | null) ?? Buffer.alloc(0)]);
    // The adapter shares the pipe, and may have begun a line of its own first.
    const start = seen.indexOf(HANDSHAKE_PREFIX);
    const end = start < 0 ? -1 : seen.indexOf("\n", start);
    if (end < 0 && seen.length <= MAX_BYTES_BEFORE) return;
    stdout.off("readable", onReadable);
    if (end < 0) {
      reject(new StartError("the wrapper wrote other output, but no handshake"));
      return;
    }
    stdout.unshift(Buffer.concat([seen.subarray(0, start), seen.subarray(end + 1)]));
    resolve(seen.toString("utf8", start, end));
  }
  stdout.on("readable", onReadable).once("close", () => resolve(undefined));
  return line;
}

/** Throws unless the report is this lease's, and true of the live adapter. */
export async function checkHandshake(
  line: string,
  lease: AcpxProcessLease,
  system: ProcessSystem,
): Promise<Handshake> {
  const params = z.object({
    version: z.literal(1),
    leaseId: z.literal(lease.leaseId),
    gatewayInstanceId: z.literal(lease.gatewayInstanceId),
    rootPid: z.literal(lease.rootPid),
    adapterPid: z.int32().min(2),
    processGroupId: z.int32().optional(),
  });
  // Compiling a schema that is used once would cost more than it saves.
  const { data, error } = z.object({ params }).safeParse(JSON.parse(line), { jitless: true });
  if (error) throw wrong(error.issues.map(({ path }) => String(path.at(-1))).join(" and "));

  const { adapterPid, processGroupId } = data.params;
  if (processGroupId !== undefined && processGroupId !== adapterPid) throw wrong("processGroupId");
  const adapter = await system.find(adapterPid);
  if (adapter && adapter.parentPid !== lease.rootPid) throw wrong("adapterPid");
  if (adapter && adapter.groupId !== processGroupId) throw wrong("processGroupId");
  return data.params;
}

function wrong(fields: string): Error {
  return new StartError(`the wrapper's handshake has the wrong ${fields}`);
}
