import assert from "node:assert/strict";
import { test } from "node:test";
import { normalizeSessionOwner } from "../../visibility/index.ts";

const CASES = [
  { name: "a bare key alone gives no field", row: { key: "old" }, owner: {} },
  { name: "the key gives the agent", row: { key: "agent:Codex:x" }, owner: { agentId: "codex" } },
  {
    name: "a stated agent is kept, in lower case",
    row: { key: "agent:codex:x", agentId: " Claude " },
    owner: { agentId: "claude" },
  },
  {
    name: "a stated owner is kept",
    row: { key: "k", ownerSessionKey: "o", spawnedBy: "s", parentSessionKey: "p" },
    owner: { ownerSessionKey: "o", spawnedBy: "s", parentSessionKey: "p" },
  },
  {
    name: "the owner falls back to spawnedBy first",
    row: { key: "k", ownerSessionKey: " ", spawnedBy: "s", parentSessionKey: "p" },
    owner: { ownerSessionKey: "s", spawnedBy: "s", parentSessionKey: "p" },
  },
  {
    name: "the owner falls back to parentSessionKey last",
    row: { key: "k", spawnedBy: null, parentSessionKey: "p" },
    owner: { ownerSessionKey: "p", parentSessionKey: "p" },
  },
  {
    name: "blank fields are left out",
    row: { key: "agent:a:x", agentId: "", ownerSessionKey: null, spawnedBy: "\t" },
    owner: { agentId: "a" },
  },
  {
    name: "keys are trimmed and keep their case",
    row: { key: "k", spawnedBy: " Parent\n" },
    owner: { ownerSessionKey: "Parent", spawnedBy: "Parent" },
  },
  { name: "other fields are not copied", row: { key: "k", label: "x" }, owner: {} },
];

for (const { name, row, owner } of CASES) {
  test(name, () => assert.deepEqual(normalizeSessionOwner(Object.freeze(row)), owner));
}
