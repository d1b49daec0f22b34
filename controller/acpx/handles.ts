import {
  decodeAcpxRuntimeHandleState,
  encodeAcpxRuntimeHandleState,
  type AcpRuntimeHandle,
} from "acpx/runtime";
import { z } from "zod";
import { parseInput } from "../../leases/options.ts";
import type { RecordSummary } from "./records.ts";

const handleSchema = z.object(
  { sessionKey: z.string(), runtimeSessionName: z.string() },
  "Expected the handle that ensureSession gave",
);

export function recordIdOf(handle: AcpRuntimeHandle): string {
  const { sessionKey, runtimeSessionName } = parseInput(handleSchema, handle, "handle");
  const state = decodeAcpxRuntimeHandleState(runtimeSessionName);
  return state?.acpxRecordId ?? handle.acpxRecordId ?? sessionKey;
}

export function handleOf(record: RecordSummary, agent = "unknown"): AcpRuntimeHandle {
  const { sessionKey, recordId: acpxRecordId, cwd, mode } = record;
  const state = { name: sessionKey, agent, cwd, mode, acpxRecordId };
  const runtimeSessionName = encodeAcpxRuntimeHandleState(state);
  return { sessionKey, backend: "acpx", runtimeSessionName, cwd, acpxRecordId };
}
