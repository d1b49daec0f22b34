import assert from "node:assert/strict";
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { execa } from "execa";
import * as fc from "fast-check";
import {
  canSeeSessionRow,
  createAgentToAgentPolicy,
  parseSessionKey,
} from "../../visibility/index.ts";
import { installFromNpm } from "../programs/npm.ts";
import { ACTIONS, LEVELS, REQUESTER, SEEDED } from "./model.ts";
import { DIFFERENCES } from "./openclaw-differences.ts";

const REQUESTERS = [
  { requesterSessionKey: REQUESTER },
  { requesterSessionKey: REQUESTER, mainSessionKey: REQUESTER },
  { requesterSessionKey: REQUESTER, requesterAgentId: "codex" },
  { requesterSessionKey: "agent:codex:acp:1" },
  { requesterSessionKey: "agent:main:signal:group:AbC" },
  { requesterSessionKey: "global", requesterAgentId: "main" },
  { requesterSessionKey: "global" },
  { requesterSessionKey: "", requesterAgentId: "main" },
];
const TARGETS = [
  { key: REQUESTER, agentId: "main" },
  { key: "agent:main:acp:1", agentId: "main" },
  { key: "agent:main:signal:group:abc" },
  { key: "agent:codex:acp:1", agentId: "codex" },
  { key: "Agent:Codex:ACP:2", agentId: "Codex" },
  { key: "agent:codex:subagent:1" },
  { key: "agent:codex:main" },
  { key: "agent:codex:acp:3", agentId: "main" },
  { key: "agent:main:dashboard:incognito-1" },
  { key: "agent:main!:acp:1" },
  { key: "global", agentId: "main" },
  { key: "global", agentId: "codex" },
  { key: "old" },
  { key: "current" },
  { key: "", agentId: "main" },
];
const POLICIES = [
  {},
  { enabled: false },
  { enabled: true },
  ...[["main"], ["codex"], ["main", "co*"], [" "]].map((allow) => ({ enabled: true, allow })),
];
const ownersFor = (requester) => [
  {},
  { ownerSessionKey: requester },
  { spawnedBy: requester },
  { ownerSessionKey: "agent:main:other", parentSessionKey: requester },
  { spawnedBy: "agent:main:other" },
  { spawnedBy: requester.toUpperCase() },
  { spawnedBy: ` ${requester} ` },
];

const openclawFolder = `${await installFromNpm("openclaw")}/openclaw`;
const grid = await compare([...everyCase()]);
const disagreements = grid.filter(({ ours, theirs }) => ours !== theirs);

test("we agree with OpenClaw's row checker outside the documented differences", (t) => {
  t.diagnostic(`${grid.length} cases, ${disagreements.length} disagreements`);
  const unexplained = disagreements.filter((result) => explain(result).length === 0);
  assert.deepEqual(unexplained.slice(0, 5), []);
});

for (const { name } of DIFFERENCES) {
  test(`this difference occurs where no other applies: ${name}`, () => {
    assert.ok(disagreements.some((result) => explain(result).join() === name));
  });
}

test("the manual lists exactly these differences", async () => {
  const manual = await readFile(new URL("../../docs/visibility.md", import.meta.url), "utf8");
  const section = manual.split(/^## /m).find((text) => text.startsWith("Differences"));
  const [, , ...listed] = [...section.matchAll(/^\| (.+?) +\|/gm)].map(([, cell]) => cell);
  assert.deepEqual(
    listed,
    DIFFERENCES.map(({ name }) => name),
  );
});

test("OpenClaw's policy object gives the same answers as ours", () => {
  const configured = grid.filter(({ given }) => given.agentToAgent.enabled !== undefined);
  const changed = configured.filter(
    ({ ours, oursWithTheirPolicy }) => ours !== oursWithTheirPolicy,
  );
  assert.deepEqual(changed.slice(0, 5), []);
});

test("random allow lists admit the same agents", async () => {
  const text = (...units) => fc.string({ unit: fc.constantFrom(...units), maxLength: 4 });
  const patterns = fc.array(text("a", "b", "A", "*", "*", ".", " "), { maxLength: 3 });
  const samples = await fc.sample(fc.tuple(patterns, text("a", "b"), text("a", "b")), SEEDED);
  const results = await compare(
    samples.map(([allow, from, to]) => ({
      requesterSessionKey: `agent:a${from}:main`,
      row: { key: `agent:${to}b:main` },
      visibility: "all",
      agentToAgent: { enabled: true, allow },
    })),
  );
  assert.deepEqual(results.filter(({ ours, theirs }) => ours !== theirs).slice(0, 5), []);
  assert.deepEqual(new Set(results.map(({ ours }) => ours)), new Set([true, false]));
});

test("random session keys parse alike", async () => {
  const head = fc.constantFrom("agent:main", " AGENT: Main ", "agent:", "agent", "global");
  const kind = fc.constantFrom("ACP", "Signal:Group", "Matrix:Channel", "matrix:group", "");
  const ids = fc.array(fc.constantFrom("AbC=", "!Room", "Hs.org", "Thread", "$Ev", ""), {
    maxLength: 5,
  });
  const samples = await fc.sample(fc.tuple(head, kind, ids), SEEDED);
  const keys = samples.map((parts) => parts.flat().join(":"));
  const { parsed } = await askOpenClaw({ keys });
  keys.forEach((key, index) => assert.deepEqual(parseSessionKey(key) ?? null, parsed[index], key));
});

function* everyCase() {
  for (const requester of REQUESTERS)
    for (const target of TARGETS)
      for (const owners of ownersFor(requester.requesterSessionKey))
        for (const visibility of [...LEVELS, "unknown"])
          for (const agentToAgent of POLICIES)
            for (const sandboxed of [false, true])
              yield {
                ...requester,
                row: { ...target, ...owners },
                visibility,
                agentToAgent,
                sandboxed,
              };
}

function explain({ given, ours }) {
  return DIFFERENCES.filter(
    ({ weAllow = ours, applies }) => weAllow === ours && applies(given),
  ).map(({ name }) => name);
}

async function compare(cases) {
  const { answers } = await askOpenClaw({ cases });
  return cases.map((given, index) => {
    const { byAction, oursWithTheirPolicy } = answers[index];
    const [theirs] = byAction;
    assert.deepEqual(
      byAction,
      ACTIONS.map(() => theirs),
      "OpenClaw's four actions disagree",
    );
    const a2aPolicy = createAgentToAgentPolicy(given.agentToAgent);
    return { given, ours: canSeeSessionRow({ ...given, a2aPolicy }), theirs, oursWithTheirPolicy };
  });
}

/** OpenClaw gets no network, no real home and none of our environment. */
async function askOpenClaw(question) {
  const home = await mkdtemp(join(tmpdir(), "acpx-oracle-"));
  const namespaces = process.getuid() === 0 ? ["-n"] : ["-U", "-r", "-n"];
  const oracle = [
    process.execPath,
    join(import.meta.dirname, "openclaw-oracle.ts"),
    openclawFolder,
  ];
  try {
    const { stdout } = await execa("unshare", [...namespaces, ...oracle], {
      cwd: home,
      env: { HOME: home },
      extendEnv: false,
      input: JSON.stringify(question),
      timeout: 120_000,
    });
    return JSON.parse(stdout);
  } finally {
    await rm(home, { recursive: true, force: true });
  }
}
