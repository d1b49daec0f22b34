import assert from "node:assert/strict";
import { test } from "node:test";
import { parseSessionKey } from "../../visibility/index.ts";

const PARSED = [
  { key: "agent:main:main", agentId: "main", rest: "main" },
  { key: "agent:codex:acp:1f", agentId: "codex", rest: "acp:1f" },
  { key: " AGENT: Codex :ACP:1F\n", agentId: "codex", rest: "acp:1f" },
  { key: "agent:a:agent:b:main", agentId: "a", rest: "agent:b:main" },
  { key: "agent:a:x::y:", agentId: "a", rest: "x::y:" },
  { key: "agent:a:Signal:Group:AbC=:Thread:T", agentId: "a", rest: "signal:group:AbC=:thread:t" },
  { key: "agent:a:signal:direct:AbC", agentId: "a", rest: "signal:direct:abc" },
  { key: "agent:a:Matrix:Channel:!Ab:Hs.org", agentId: "a", rest: "matrix:channel:!Ab:Hs.org" },
  { key: "agent:a:matrix:group:!A:h:THREAD:$E", agentId: "a", rest: "matrix:group:!A:h:thread:$E" },
  { key: "agent:a:matrix:direct:@Al:h", agentId: "a", rest: "matrix:direct:@al:h" },
];

for (const { key, ...expected } of PARSED) {
  test(`parses ${JSON.stringify(key)}`, () => assert.deepEqual(parseSessionKey(key), expected));
}

const UNPARSED = ["", " ", "main", "acp:1", "agent:a", "agent:a: ", "agent::x", "agent: :x"];

for (const key of [...UNPARSED, "agent:a::x", "subagent:a:x", undefined, null, 7]) {
  test(`finds no agent in ${JSON.stringify(key)}`, () => {
    assert.equal(parseSessionKey(key), undefined);
  });
}
