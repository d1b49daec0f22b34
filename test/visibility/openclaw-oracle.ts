// Runs in an isolated child process. Reads `{ cases, keys }` on stdin and prints OpenClaw's answers.
import { createRequire } from "node:module";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { pathToFileURL } from "node:url";
import { canSeeSessionRow } from "../../visibility/index.ts";
import { ACTIONS } from "./model.ts";

const { resolve } = createRequire(join(process.argv[2], "package.json"));
const load = (name) => import(pathToFileURL(resolve(`openclaw/plugin-sdk/${name}`)).href);
const openclaw = await load("session-visibility");
const { parseAgentSessionKey } = await load("routing");

const { cases = [], keys = [] } = await json(process.stdin);
process.stdout.write(
  JSON.stringify({
    answers: cases.map(answer),
    parsed: keys.map((key) => parseAgentSessionKey(key)),
  }),
);

function answer({ agentToAgent, row, ...given }) {
  const cfg = { tools: { agentToAgent, sessions: { visibility: given.visibility } } };
  const a2aPolicy = openclaw.createAgentToAgentPolicy(cfg);
  const { sandboxed } = given;
  const visibility = openclaw.resolveEffectiveSessionToolsVisibility({ cfg, sandboxed });
  return {
    byAction: ACTIONS.map((action) => isAllowed({ ...given, action, visibility, a2aPolicy }, row)),
    oursWithTheirPolicy: canSeeSessionRow({ ...given, row, a2aPolicy }),
  };
}

function isAllowed(params, row) {
  try {
    return openclaw.createSessionVisibilityRowChecker(params).check(row).allowed;
  } catch (error) {
    // It refuses a requester of unknown agent by throwing.
    if (/does not contain an agent id/.test(error.message)) return false;
    throw error;
  }
}
