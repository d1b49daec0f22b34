// Run by run.ts: the rule on credentials, against what OpenClaw itself lists and documents.
import assert from "node:assert/strict";
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { findWithheld } from "../../plugin/credentials.ts";
import { OPENCLAW } from "../programs/openclaw.ts";

const NO_RULES = { withholdEnv: [], passEnv: [] };
const read = (path) => readFileSync(join(OPENCLAW, "docs", path), "utf8");
const list = JSON.parse(read("reference/secretref-user-supplied-credentials-matrix.json"));

/** The keys and headers of models, speech, search and skills, and what an agent's MCP servers are given. */
const OF_A_SERVICE =
  /^(models|profiles|auth-profiles|skills|memory|agents|tts|talk)\.|\.headers\.|\.mcpServers\./;
/** A file, and no field of the config. */
const NO_FIELD = /creds\.json$/;

test("whatever variable a credential field of the Gateway, a channel or a plugin uses is withheld", () => {
  const all = [...list.entries.map(({ path }) => path), ...list.excludedMutableOrRuntimeManaged];
  const paths = all.filter((path) => !OF_A_SERVICE.test(path) && !NO_FIELD.test(path));
  assert.ok(paths.length > 80, `only ${paths.length} fields`);
  const env = { ANY_NAME: "any-secret-value", OTHER: "another-value" };
  for (const path of paths) {
    for (const value of [
      env.ANY_NAME,
      "${ANY_NAME}",
      { source: "env", provider: "default", id: "ANY_NAME" },
    ]) {
      const keys = path.replace("[]", ".0").split(".");
      const config = keys.reduceRight((inner, key) => ({ [key]: inner }), value);
      assert.deepEqual(findWithheld(env, config, NO_RULES), ["ANY_NAME"], path);
    }
  }
});

/** Each variable in the channels' docs that is no secret, by its last word or two. */
const SETTING =
  /_(ID|IDS|SID|UUID|OPENID|HOST|HOMESERVER|PORT|TLS|NICK|NAME|REALNAME|USERNAME|USERS|CHANNELS|EMAIL|NUMBER|FROM|PATH|TYPE|THUMBPRINT|IDENTITY|PROFILE|HOME|LIMIT|MS|ORDER|FAMILY|VALIDATION|PUBLIC_KEY|(API|RELAY|PROXY)_URL)$|^MATTERMOST_URL$/;

test("each variable that a channel's docs name is withheld, unless it is a setting", () => {
  const pages = globSync("channels/**/*.md", { cwd: join(OPENCLAW, "docs") });
  const owners = [
    "openclaw",
    "twilio",
    ...pages.map((page) => /^channels\/([a-z\d]+)/.exec(page)[1]),
  ];
  const names = new Set(
    pages.flatMap((page) => read(page).match(/\b[A-Z][A-Z\d]+(_[A-Z\d]+)+\b/g) ?? []),
  );
  const isOwned = (name) =>
    name.startsWith("GOOGLE_CHAT_") || owners.includes(name.split("_")[0].toLowerCase());
  // These are placeholders in pages on groups, bots and pairing.
  const variables = [...names].filter(
    (name) => isOwned(name) && !/^(GROUP|BOT|PAIRING|CHANNEL)_/.test(name),
  );
  const secrets = [
    ...variables.filter((name) => !SETTING.test(name)),
    "TWILIO_API_KEY",
    "OPENCLAW_HOOKS_KEY",
  ];
  assert.ok(secrets.includes("MATRIX_RECOVERY_KEY") && secrets.length > 40, secrets.join());

  const env = Object.fromEntries([...variables, ...secrets].map((name) => [name, "a"]));
  assert.deepEqual(findWithheld(env, {}, NO_RULES).sort(), secrets.sort());
});
