import assert from "node:assert/strict";
import { test } from "node:test";
import { runInNewContext } from "node:vm";
import * as fc from "fast-check";
import { createAgentToAgentPolicy } from "../../visibility/index.ts";
import { SEEDED } from "./model.ts";

const PATTERNS = [
  { allow: undefined, matches: ["main"], rejects: [] },
  { allow: [], matches: ["main"], rejects: [] },
  { allow: ["*"], matches: ["main", "a.b"], rejects: [] },
  { allow: [" main ", "codex"], matches: ["main", "codex"], rejects: ["main2", "domain", "mai"] },
  { allow: ["Main"], matches: [], rejects: ["main"] },
  { allow: ["Team-*"], matches: ["team-", "team-a", "TEAM-A"], rejects: ["team", "my-team-a"] },
  { allow: ["*-bot"], matches: ["a-bot", "-bot"], rejects: ["a-bots"] },
  { allow: ["a**b*c"], matches: ["abc", "a1b2c", "acbc"], rejects: ["acb", "ac"] },
  { allow: ["ab*ba"], matches: ["abba"], rejects: ["aba"] },
  { allow: ["*a*a"], matches: ["aa"], rejects: ["a"] },
  { allow: ["a.c", "a.*"], matches: ["a.c", "a.x"], rejects: ["abc"] },
  { allow: ["a?", "[ab]*", "(a|b", "a+", "^a$", "\\w*"], matches: ["a+"], rejects: ["a", "ab"] },
  { allow: ["", "  "], matches: [], rejects: ["main", ""] },
  { allow: ["", "main"], matches: ["main"], rejects: ["codex"] },
  { allow: [null, 7], matches: [], rejects: ["null", "7"] },
];

for (const { allow, matches, rejects } of PATTERNS) {
  test(`allow: ${JSON.stringify(allow)} matches [${matches}], not [${rejects}]`, () => {
    const { matchesAllow } = createAgentToAgentPolicy({ enabled: true, allow });
    assert.deepEqual([...matches, ...rejects].filter(matchesAllow), matches);
  });
}

test("the policy is off unless enabled is true", () => {
  for (const options of [undefined, {}, { allow: ["*"] }, { enabled: "false" }, { enabled: 1 }]) {
    const policy = createAgentToAgentPolicy(options);
    assert.equal(policy.enabled, false);
    assert.equal(policy.isAllowed("main", "codex"), false);
  }
});

test("both agents must match", () => {
  const { isAllowed } = createAgentToAgentPolicy({ enabled: true, allow: ["main", "codex"] });
  assert.equal(isAllowed("main", "codex"), true);
  assert.equal(isAllowed("main", "claude"), false);
  assert.equal(isAllowed("claude", "main"), false);
});

test("an agent needs no permission to reach itself", () => {
  assert.equal(createAgentToAgentPolicy({ allow: ["other"] }).isAllowed("main", "main"), true);
});

test("an allow option that is no list is an error, not an empty list", () => {
  for (const allow of ["main", "", {}, false]) {
    assert.throws(() => createAgentToAgentPolicy({ enabled: true, allow }), {
      name: "TypeError",
      message: /"allow" option must be an array of strings, got/,
    });
  }
});

test("emptying the list afterwards does not open the policy", () => {
  const allow = ["main"];
  const policy = createAgentToAgentPolicy({ enabled: true, allow });
  allow.length = 0;
  assert.equal(policy.matchesAllow("codex"), false);
});

test("a pattern of many wildcards does not backtrack", () => {
  const { matchesAllow } = createAgentToAgentPolicy({ allow: [`${"*a".repeat(500)}*b*`] });
  const context = { matchesAllow, agentId: "a".repeat(100_000) };
  // Unlike the test runner's timeout, this one interrupts synchronous code.
  assert.equal(runInNewContext("matchesAllow(agentId)", context, { timeout: 5000 }), false);
});

test("short patterns match as the equivalent regular expression does", async () => {
  const text = (...units) =>
    fc.string({ unit: fc.constantFrom(...units), minLength: 1, maxLength: 6 });
  const property = fc.property(text("a", "b", "*"), text("a", "b"), (pattern, agentId) => {
    const expected = new RegExp(`^${pattern.replaceAll("*", ".*")}$`).test(agentId);
    assert.equal(createAgentToAgentPolicy({ allow: [pattern] }).matchesAllow(agentId), expected);
  });
  await fc.assert(property, SEEDED);
});
