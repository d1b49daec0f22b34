import assert from "node:assert/strict";
import { test } from "node:test";
import { checkSessionAccess, createAgentToAgentPolicy } from "../../visibility/index.ts";
import { A2A_OFF, A2A_ON, ACTIONS, LEVELS, REQUESTER } from "./model.ts";

const CHILD = "agent:codex:acp:1";
const allowing = (...allow) => createAgentToAgentPolicy({ enabled: true, allow });
const signal = (id) => `agent:main:signal:group:${id}`;
const matrix = (id) => `agent:main:matrix:channel:!${id}:example.org`;

const CASES = [
  {
    name: "a row with only parentSessionKey that ended a day ago",
    row: { key: CHILD, parentSessionKey: REQUESTER, endedAt: Date.now() - 86_400_000 },
    visibleAt: ["tree", "agent", "all"],
  },
  {
    name: "the parent of a sandboxed requester",
    requesterSessionKey: "agent:main:subagent:1",
    row: { key: REQUESTER, agentId: "main" },
    sandboxed: true,
    a2aPolicy: A2A_ON,
    visibleAt: [],
  },
  {
    name: "the sibling of a sandboxed requester",
    requesterSessionKey: "agent:main:subagent:1",
    row: { key: "agent:main:subagent:2", agentId: "main", spawnedBy: REQUESTER },
    sandboxed: true,
    a2aPolicy: A2A_ON,
    visibleAt: [],
  },
  {
    name: "the child of a sandboxed requester",
    row: { key: CHILD, spawnedBy: REQUESTER },
    sandboxed: true,
    visibleAt: ["tree", "agent", "all"],
  },
  { name: "a grandchild", row: { key: "agent:codex:acp:2", spawnedBy: CHILD }, visibleAt: [] },
  {
    name: "an allow list with both agents",
    row: { key: CHILD },
    a2aPolicy: allowing("main", "codex"),
    visibleAt: ["all"],
  },
  {
    name: "an allow list with only the requester's agent",
    row: { key: CHILD },
    a2aPolicy: allowing("main"),
    visibleAt: [],
  },
  {
    name: "an allow list with only the target's agent",
    row: { key: CHILD },
    a2aPolicy: allowing("codex"),
    visibleAt: [],
  },
  {
    name: "an owned child whose agent is off the allow list",
    row: { key: CHILD, spawnedBy: REQUESTER },
    a2aPolicy: allowing("other"),
    visibleAt: ["tree", "agent", "all"],
  },
  {
    name: "a host's policy that is off but permits every pair",
    row: { key: CHILD },
    a2aPolicy: { enabled: false, matchesAllow: () => true, isAllowed: () => true },
    visibleAt: [],
  },
  ...["", "  ", null, undefined].flatMap((blank) => [
    {
      name: `a requester and owners that are all ${JSON.stringify(blank)}`,
      requesterSessionKey: blank,
      requesterAgentId: "codex",
      row: { key: CHILD, ownerSessionKey: blank, spawnedBy: blank, parentSessionKey: blank },
      a2aPolicy: A2A_ON,
      visibleAt: [],
    },
    {
      name: `an owned row whose key is ${JSON.stringify(blank)}`,
      row: { key: blank, agentId: "main", spawnedBy: REQUESTER },
      visibleAt: [],
    },
  ]),
  {
    name: "an owner with white space around it",
    row: { key: CHILD, spawnedBy: ` ${REQUESTER}\n` },
    visibleAt: ["tree", "agent", "all"],
  },
  ...[REQUESTER.toUpperCase(), `${REQUESTER}:thread:1`, "agent:main:mai", "main"].map((owner) => ({
    name: `an owner that only resembles the requester, ${owner}`,
    row: { key: CHILD, spawnedBy: owner },
    visibleAt: [],
  })),
  ...[signal, matrix].flatMap((group) => [
    {
      name: `the child of ${group("AbC")}, for that group`,
      requesterSessionKey: group("AbC"),
      row: { key: CHILD, spawnedBy: group("AbC") },
      visibleAt: ["tree", "agent", "all"],
    },
    {
      name: `the child of ${group("AbC")}, for the group whose id differs in case`,
      requesterSessionKey: group("abc"),
      row: { key: CHILD, spawnedBy: group("AbC") },
      visibleAt: [],
    },
  ]),
  {
    name: "the same agent in another case",
    row: { key: "Agent:MAIN:x", agentId: " Main " },
    visibleAt: ["agent", "all"],
  },
  { name: "a row of no known agent", row: { key: "old" }, a2aPolicy: A2A_ON, visibleAt: [] },
  {
    name: "a requester of no known agent",
    requesterSessionKey: "global",
    row: { key: REQUESTER },
    a2aPolicy: A2A_ON,
    visibleAt: [],
  },
  {
    name: "two sessions of no known agent",
    requesterSessionKey: "global",
    row: { key: "old", agentId: "" },
    a2aPolicy: A2A_ON,
    visibleAt: [],
  },
  {
    name: "an owned row where neither agent is known",
    requesterSessionKey: "parent",
    row: { key: "child", spawnedBy: "parent" },
    visibleAt: ["tree", "agent", "all"],
  },
  {
    name: "bare keys whose agents are stated",
    requesterSessionKey: "global",
    requesterAgentId: "Main",
    row: { key: "old", agentId: "main" },
    visibleAt: ["agent", "all"],
  },
  {
    name: "the requester's own bare key",
    requesterSessionKey: "global",
    row: { key: "global", agentId: "main" },
    visibleAt: ["self", "tree", "agent", "all"],
  },
  {
    name: "another agent's session under the requester's bare key",
    requesterSessionKey: "global",
    requesterAgentId: "main",
    row: { key: "global", agentId: "codex" },
    visibleAt: [],
  },
  {
    name: "another agent's key that claims the requester's agent",
    row: { key: CHILD, agentId: "main" },
    visibleAt: [],
  },
  {
    name: "the requester's agent's key that claims another agent",
    row: { key: "agent:main:acp:1", agentId: "codex" },
    visibleAt: [],
  },
  {
    name: "a row that names two agents, one off the allow list",
    row: { key: CHILD, agentId: "claude" },
    a2aPolicy: allowing("main", "claude"),
    visibleAt: [],
  },
  {
    name: "a row that names two agents, both on the allow list",
    row: { key: CHILD, agentId: "claude" },
    a2aPolicy: allowing("main", "claude", "codex"),
    visibleAt: ["all"],
  },
  {
    name: "a requester that claims another agent than its key's",
    requesterAgentId: "codex",
    row: { key: CHILD },
    visibleAt: [],
  },
];

for (const { name, visibleAt, ...given } of CASES) {
  test(`${name}: visible at ${visibleAt.join(", ") || "no level"}`, () => {
    for (const action of ACTIONS) {
      const input = { requesterSessionKey: REQUESTER, a2aPolicy: A2A_OFF, action, ...given };
      const isVisible = (visibility) => checkSessionAccess({ ...input, visibility }).allowed;
      assert.deepEqual(LEVELS.filter(isVisible), visibleAt, action);
    }
  });
}

for (const visibility of ["everyone", "ALL", " tree", "", "constructor", undefined, null, 3]) {
  test(`the unknown level ${JSON.stringify(visibility)} hides even the own session`, () => {
    for (const sandboxed of [false, true]) {
      const input = { requesterSessionKey: REQUESTER, row: { key: REQUESTER }, a2aPolicy: A2A_ON };
      const access = checkSessionAccess({ ...input, visibility, sandboxed, action: "list" });
      assert.equal(access.allowed, false);
    }
  });
}
