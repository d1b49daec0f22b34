import assert from "node:assert/strict";
import { test } from "node:test";
import { cli } from "./support.ts";

const TYPED = "a\x1b[2J\r\n\u202eb";

for (const args of [[TYPED], ["ps", `--${TYPED}`], ["history", "--since", TYPED]]) {
  test(`a usage error escapes the control characters in ${JSON.stringify(args[0])}`, async () => {
    const { exitCode, stderr } = await cli(args);
    assert.equal(exitCode, 2);
    assert.ok(stderr.includes(String.raw`a\u001b[2J\u000d\u000a\u202eb`), stderr);
  });
}

test("a suggestion keeps its own line", async () => {
  assert.match((await cli(["histry"])).stderr, /'histry'\n\(Did you mean history\?\)\n/);
});

for (const when of [
  "2026-02-30",
  "2026-04-31T10:00",
  "2026-02-29",
  "2026-13-01",
  "2026-01-01T25:00",
  "99999999999d",
]) {
  test(`${when} is refused as a time`, async () => {
    const { exitCode, stderr } = await cli(["prune", "--older-than", when]);
    assert.equal(exitCode, 2);
    assert.match(stderr, /a date that exists/);
  });
}
