import {
  decodeAcpxRuntimeHandleState,
  encodeAcpxRuntimeHandleState,
  type AcpRuntimeHandle,
  type AcpSessionRecord,
} from "acpx/runtime";
import { z } from "zod";
import { identityOf, type ConversationName } from "../conversations/index.ts";
import { parseInput } from "../leases/internal.ts";

const handleSchema = z.object(
  { sessionKey: z.string().trim(), runtimeSessionName: z.string() },
  "Expected the handle that ensureSession gave",
);

/** ACPX's own handle, with one more field in the part that a host stores. ACPX ignores that one. */
export function handleOf(
  record: AcpSessionRecord,
  agent: string,
  mode: "persistent" | "oneshot",
): AcpRuntimeHandle {
  const { acpxRecordId, acpSessionId: backendSessionId, agentSessionId, cwd } = record;
  const sessionKey = mode === "persistent" ? acpxRecordId : (record.name ?? acpxRecordId);
  const ids = { cwd, acpxRecordId, backendSessionId, agentSessionId };
  const state = {
    name: sessionKey,
    agent: agent.trim(),
    mode,
    ...ids,
    createdAt: identityOf(record).createdAt,
  };
  return {
    sessionKey,
    backend: "acpx",
    runtimeSessionName: encodeAcpxRuntimeHandleState(state),
    ...ids,
  };
}

export function nameOf(handle: AcpRuntimeHandle): ConversationName {
  const { sessionKey: key, runtimeSessionName } = parseInput(handleSchema, handle, "handle");
  const state = decodeAcpxRuntimeHandleState(runtimeSessionName);
  return {
    key,
    recordId: state?.acpxRecordId ?? handle.acpxRecordId ?? key,
    isOneShot: state?.mode === "oneshot",
    createdAt: state ? createdAtIn(runtimeSessionName) : undefined,
    sessionIds: [state?.backendSessionId ?? [], handle.backendSessionId ?? []].flat(),
  };
}

function createdAtIn(encoded: string): number | undefined {
  const json = Buffer.from(encoded.slice(encoded.lastIndexOf(":") + 1), "base64url").toString();
  return z.object({ createdAt: z.number() }).safeParse(JSON.parse(json)).data?.createdAt;
}
