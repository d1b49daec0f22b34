import assert from "node:assert/strict";
import { test } from "node:test";
import { checkSessionAccess, createAgentToAgentPolicy } from "../../visibility/index.ts";
import { A2A_OFF, ACTIONS, REQUESTER } from "./model.ts";

const allowing = (...allow) => createAgentToAgentPolicy({ enabled: true, allow });
const DENIED = {
  action: "send",
  requesterSessionKey: REQUESTER,
  row: { key: "agent:codex:acp:1", spawnedBy: "agent:main:other" },
  visibility: "all",
  a2aPolicy: A2A_OFF,
};

const CASES = [
  { name: "self", visibility: "self", says: /tools\.sessions\.visibility is "self"/ },
  { name: "tree", visibility: "tree", says: /tools\.sessions\.visibility is "tree"/ },
  { name: "agent", visibility: "agent", says: /tools\.sessions\.visibility is "agent".*"all"/ },
  { name: "an unknown level", visibility: "any", says: /visibility must be .*, got "any"/ },
  { name: "the sandbox", sandboxed: true, says: /defaults\.sandbox\.sessionToolsVisibility/ },
  { name: "self in a sandbox", visibility: "self", sandboxed: true, says: /visibility is "self"/ },
  { name: "a2a off", says: /set tools\.agentToAgent\.enabled to true/ },
  {
    name: "a requester off the allow list",
    a2aPolicy: allowing("codex"),
    says: /tools\.agentToAgent\.allow does not match the requester's agent "main";/,
  },
  {
    name: "a target off the allow list",
    a2aPolicy: allowing("main"),
    says: /tools\.agentToAgent\.allow does not match the target's agent;/,
  },
  {
    name: "both off the allow list",
    a2aPolicy: allowing("other"),
    says: /does not match the requester's agent "main" or the target's agent;/,
  },
  {
    name: "a host's policy that refuses the pair",
    a2aPolicy: { enabled: true, matchesAllow: () => true, isAllowed: () => false },
    says: /tools\.agentToAgent\.allow does not permit this pair/,
  },
  { name: "a blank requester", requesterSessionKey: " ", says: /requester has no session key/ },
  { name: "a blank target", row: { key: "" }, says: /target has no session key/ },
  { name: "a bare requester", requesterSessionKey: "global", says: /pass requesterAgentId/ },
  { name: "a bare target", row: { key: "old" }, says: /set the row's agentId/ },
];

for (const { name, says, ...given } of CASES) {
  test(`the reason explains ${name}, and quotes nothing from the row`, () => {
    const { reason } = checkSessionAccess({ ...DENIED, ...given });
    assert.match(reason, says);
    assert.doesNotMatch(reason, /codex|agent:main:other/);
  });
}

test("the reason names the action", () => {
  for (const action of ACTIONS) {
    const { reason } = checkSessionAccess({ ...DENIED, action });
    assert.ok(reason.startsWith(`Session ${action} denied: `), reason);
  }
});

test("an allowed access carries no reason", () => {
  assert.deepEqual(checkSessionAccess({ ...DENIED, row: { key: REQUESTER } }), { allowed: true });
});
