import {
  decodeAcpxRuntimeHandleState,
  encodeAcpxRuntimeHandleState,
  type AcpRuntimeHandle,
} from "acpx/runtime";
import { z } from "zod";
import { parseInput } from "../options.ts";
import type { RecordSummary } from "./records.ts";

const handleSchema = z.object(
  { sessionKey: z.string(), runtimeSessionName: z.string() },
  "Expected the handle that ensureSession gave",
);

export function checkHandle(handle: AcpRuntimeHandle): z.output<typeof handleSchema> {
  return parseInput(handleSchema, handle, "handle");
}

export function recordIdOf(handle: AcpRuntimeHandle): string {
  const { sessionKey, runtimeSessionName } = checkHandle(handle);
  const state = decodeAcpxRuntimeHandleState(runtimeSessionName);
  return state?.acpxRecordId ?? handle.acpxRecordId ?? sessionKey;
}

export function handleOf(record: RecordSummary, agent: string): AcpRuntimeHandle {
  const { sessionKey, recordId: acpxRecordId, cwd, mode } = record;
  const state = { name: sessionKey, agent, cwd, mode, acpxRecordId };
  const runtimeSessionName = encodeAcpxRuntimeHandleState(state);
  return { sessionKey, backend: "acpx", runtimeSessionName, cwd, acpxRecordId };
}
