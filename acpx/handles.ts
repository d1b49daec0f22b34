import { decodeAcpxRuntimeHandleState, encodeAcpxRuntimeHandleState } from "acpx/runtime";
import type { AcpRuntimeHandle, AcpSessionRecord } from "acpx/runtime";
import * as z from "zod";
import { identityOf, type ConversationName } from "../conversations/index.ts";
import { parseInput } from "../leases/internal.ts";

const handleSchema = z.object(
  { sessionKey: z.string().trim(), runtimeSessionName: z.string() },
  "Expected the handle that ensureSession gave",
);

/** ACPX's own handle, with `createdAt` added to the part that a host stores. ACPX ignores that. */
export function handleOf(record: AcpSessionRecord, agent: string, key: string): AcpRuntimeHandle {
  const { acpxRecordId, acpSessionId: backendSessionId, agentSessionId, cwd } = record;
  const ids = { cwd, acpxRecordId, backendSessionId, agentSessionId };
  const mode = acpxRecordId === key ? "persistent" : "oneshot";
  const { createdAt } = identityOf(record);
  const state = { name: key, agent: agent.trim(), mode, ...ids, createdAt } as const;
  const runtimeSessionName = encodeAcpxRuntimeHandleState(state);
  return { sessionKey: key, backend: "acpx", runtimeSessionName, ...ids };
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
