import assert from "node:assert/strict";
import { test } from "node:test";
import { canSeeSessionRow, checkSessionAccess } from "../../visibility/index.ts";
import { A2A_OFF, A2A_ON, ACTIONS, LEVELS, REQUESTER } from "./model.ts";

const sameAgent = { key: "agent:main:acp:1", agentId: "main" };
const crossAgent = { key: "agent:codex:acp:1", agentId: "codex" };
const owned = (row) =>
  ["ownerSessionKey", "spawnedBy", "parentSessionKey"].flatMap((field) => [
    { ...row, [field]: REQUESTER },
    { ...row, ownerSessionKey: "agent:main:other", [field]: REQUESTER },
  ]);

const ROWS = {
  "own session": [{ key: REQUESTER, agentId: "main" }],
  "owned, same agent": owned(sameAgent),
  "owned, cross-agent": [
    ...owned(crossAgent),
    ...owned({ key: "agent:codex:subagent:1", agentId: "codex" }),
    ...owned({ key: "agent:codex:task:1", agentId: "codex" }),
  ],
  "same agent": [sameAgent, { ...sameAgent, spawnedBy: "agent:main:other" }],
  "cross-agent": [crossAgent, { ...crossAgent, spawnedBy: "agent:main:other" }],
};

// prettier-ignore
const MATRIX = [
  { rows: "own session",        a2a: false, sandboxed: false, self: true,  tree: true,  agent: true,  all: true  },
  { rows: "own session",        a2a: true,  sandboxed: false, self: true,  tree: true,  agent: true,  all: true  },
  { rows: "own session",        a2a: false, sandboxed: true,  self: true,  tree: true,  agent: true,  all: true  },
  { rows: "own session",        a2a: true,  sandboxed: true,  self: true,  tree: true,  agent: true,  all: true  },
  { rows: "owned, same agent",  a2a: false, sandboxed: false, self: false, tree: true,  agent: true,  all: true  },
  { rows: "owned, same agent",  a2a: true,  sandboxed: false, self: false, tree: true,  agent: true,  all: true  },
  { rows: "owned, same agent",  a2a: false, sandboxed: true,  self: false, tree: true,  agent: true,  all: true  },
  { rows: "owned, same agent",  a2a: true,  sandboxed: true,  self: false, tree: true,  agent: true,  all: true  },
  { rows: "owned, cross-agent", a2a: false, sandboxed: false, self: false, tree: true,  agent: true,  all: true  },
  { rows: "owned, cross-agent", a2a: true,  sandboxed: false, self: false, tree: true,  agent: true,  all: true  },
  { rows: "owned, cross-agent", a2a: false, sandboxed: true,  self: false, tree: true,  agent: true,  all: true  },
  { rows: "owned, cross-agent", a2a: true,  sandboxed: true,  self: false, tree: true,  agent: true,  all: true  },
  { rows: "same agent",         a2a: false, sandboxed: false, self: false, tree: false, agent: true,  all: true  },
  { rows: "same agent",         a2a: true,  sandboxed: false, self: false, tree: false, agent: true,  all: true  },
  { rows: "same agent",         a2a: false, sandboxed: true,  self: false, tree: false, agent: false, all: false },
  { rows: "same agent",         a2a: true,  sandboxed: true,  self: false, tree: false, agent: false, all: false },
  { rows: "cross-agent",        a2a: false, sandboxed: false, self: false, tree: false, agent: false, all: false },
  { rows: "cross-agent",        a2a: true,  sandboxed: false, self: false, tree: false, agent: false, all: true  },
  { rows: "cross-agent",        a2a: false, sandboxed: true,  self: false, tree: false, agent: false, all: false },
  { rows: "cross-agent",        a2a: true,  sandboxed: true,  self: false, tree: false, agent: false, all: false },
];

for (const { rows, a2a, sandboxed, ...expected } of MATRIX) {
  const setting = `a2a ${a2a ? "on" : "off"}${sandboxed ? ", sandboxed" : ""}`;
  const a2aPolicy = a2a ? A2A_ON : A2A_OFF;
  for (const visibility of LEVELS) {
    const allowed = expected[visibility];
    test(`${rows} under ${visibility}, ${setting}: ${allowed ? "allowed" : "denied"}`, () => {
      for (const row of ROWS[rows]) {
        const input = { requesterSessionKey: REQUESTER, row, visibility, a2aPolicy, sandboxed };
        assert.equal(canSeeSessionRow(input), allowed, JSON.stringify(row));
        for (const action of ACTIONS) {
          const access = checkSessionAccess({ ...input, action });
          assert.equal(access.allowed, allowed, `${action} ${JSON.stringify(row)}`);
        }
      }
    });
  }
}
