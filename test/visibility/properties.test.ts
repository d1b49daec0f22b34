import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import {
  canSeeSessionRow,
  checkSessionAccess,
  createAgentToAgentPolicy,
  normalizeSessionOwner,
} from "../../visibility/index.ts";
import { ACTIONS, LEVELS, SEEDED } from "./model.ts";

// Few distinct keys, so that owners and requesters often coincide.
const key = fc.oneof(
  { weight: 6, arbitrary: fc.constantFrom("agent:a:main", "agent:a:acp:1", "agent:b:acp:1") },
  {
    weight: 2,
    arbitrary: fc.constantFrom("global", " agent:a:main", "Agent:A:main", "agent:", ""),
  },
  { weight: 1, arbitrary: fc.string() },
);
const owner = fc.option(key, { freq: 2 });
const agentId = fc.option(fc.constantFrom("a", "b", " A", "c", ""), { freq: 2, nil: undefined });
const anyCase = fc.record({
  requesterSessionKey: key,
  requesterAgentId: agentId,
  row: fc.record({
    key,
    agentId,
    ownerSessionKey: owner,
    spawnedBy: owner,
    parentSessionKey: owner,
  }),
  visibility: fc.constantFrom(...LEVELS),
  sandboxed: fc.boolean(),
  enabled: fc.boolean(),
  allow: fc.array(fc.constantFrom("a", "b", "*", "c*", ""), { maxLength: 3 }),
});

const toInput = ({ enabled, allow, ...input }) => ({
  ...input,
  a2aPolicy: createAgentToAgentPolicy({ enabled, allow }),
});
const sees = (given, change = {}) => canSeeSessionRow(toInput({ ...given, ...change }));
const always = (check) => fc.assert(fc.property(anyCase, check), SEEDED);

const WIDENINGS = [
  { name: "self to tree", from: { visibility: "self" }, to: { visibility: "tree" } },
  { name: "tree to agent", from: { visibility: "tree" }, to: { visibility: "agent" } },
  { name: "agent to all", from: { visibility: "agent" }, to: { visibility: "all" } },
  { name: "sandboxed to not", from: { sandboxed: true }, to: { sandboxed: false } },
  { name: "a2a off to on", from: { enabled: false }, to: { enabled: true } },
];

for (const { name, from, to } of WIDENINGS) {
  test(`going from ${name} hides no row, and shows some`, async () => {
    let gained = 0;
    await always((given) => {
      if (sees(given, from)) assert.ok(sees(given, to));
      else if (sees(given, to)) gained += 1;
    });
    assert.ok(gained > 0);
  });
}

test("a sandboxed requester sees nothing beyond its tree", async () => {
  await always((given) => {
    if (sees(given, { sandboxed: true })) assert.ok(sees(given, { visibility: "tree" }));
  });
});

test("the four actions agree with canSeeSessionRow", async () => {
  await always((given) => {
    for (const action of ACTIONS) {
      assert.equal(checkSessionAccess({ ...toInput(given), action }).allowed, sees(given));
    }
  });
});

test("normalising a row does not change who sees it", async () => {
  await always((given) => {
    const row = { key: given.row.key, ...normalizeSessionOwner(given.row) };
    assert.equal(sees(given, { row }), sees(given));
  });
});

test("normalising twice changes nothing more", async () => {
  await always(({ row }) => {
    const once = normalizeSessionOwner(row);
    assert.deepEqual(normalizeSessionOwner({ key: row.key, ...once }), once);
  });
});
