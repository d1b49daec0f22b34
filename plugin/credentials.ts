/** Which of the Gateway's variables its agents do not get. */
import type { GatewayConfig } from "./host.ts";
import { BACKEND_ID, PLUGIN_ID } from "./names.ts";

export type EnvRules = { withholdEnv: string[]; passEnv: string[] };

/** How the names of OpenClaw's own variables begin, and those of its chat channels. */
const OWNERS =
  `OPENCLAW CLAWDBOT A2A BLUEBUBBLES BUZZ CLICKCLACK DISCORD FEISHU GOOGLE_CHAT GOOGLECHAT IMESSAGE IRC LINE
  MATRIX MATTERMOST MSTEAMS NEXTCLOUD_TALK NOSTR QQBOT RAFT REEF SIGNAL SLACK SMS SYNOLOGY TELEGRAM TLON
  TWILIO TWITCH WECHAT WECOM WHATSAPP YUANBAO ZALO ZALOUSER`.split(/\s+/);
/** For the name of a variable, and of a field in the config. */
const CREDENTIAL =
  /TOKEN(?!S)|PASS(WORD|PHRASE)|SECRET(?!_?S(TORE|OURCE)?(_|$))|(?<!PUBLIC_?)KEY(?![A-Z])|AUTH_?(TAG|ARCHIVE)|ACCESS_?CODE|SERVICE_?ACCOUNT|(WEBHOOK|INCOMING)_?URL/i;
/** The Gateway may use for speech or search the same key that an agent needs for its model. */
const MODEL_LOGIN = /_API_KEY$|^(ANTHROPIC|AWS|CLAUDE)_/i;
/** The agents' own MCP servers are given what these plugins' config names. */
const AGENT_PLUGINS = [BACKEND_ID, PLUGIN_ID];
/** A shorter value could be any variable's by chance. */
const SHORTEST_SECRET = 6;

/** `text` is its value, or the name of the variable that it refers to. */
type Credential = { field: string; text: string };

/** The config may take a credential from a variable of any name, so a value gives it away too. */
export function findWithheld(
  env: NodeJS.ProcessEnv,
  { gateway, channels, hooks, cron, plugins }: GatewayConfig,
  { withholdEnv, passEnv }: EnvRules,
): string[] {
  const others = Object.entries(plugins?.entries ?? {}).filter(
    ([id]) => !AGENT_PLUGINS.includes(id),
  );
  const found = credentialsIn([gateway?.auth, gateway?.remote, channels, hooks, cron, others]);
  const isConfigured = (name: string, value = ""): boolean =>
    found.some(
      ({ field, text }) =>
        (text === name || (text === value && value.length >= SHORTEST_SECRET)) &&
        !(field === "apiKey" && MODEL_LOGIN.test(name)),
    );
  const isCredential = (name: string): boolean =>
    isConfigured(name, env[name]) ||
    (CREDENTIAL.test(name) && OWNERS.some((owner) => name.toUpperCase().startsWith(`${owner}_`)));
  return Object.keys(env).filter(
    (name) => isListed(name, withholdEnv) || (!isListed(name, passEnv) && isCredential(name)),
  );
}

export function isListed(name: string, names: string[]): boolean {
  return names.some((each) => each.toUpperCase() === name.toUpperCase());
}

function credentialsIn(value: unknown, field = ""): Credential[] {
  if (typeof value === "string") {
    return CREDENTIAL.test(field) ? [{ field, text: value.replace(/^\$\{(\w+)\}$/, "$1") }] : [];
  }
  if (typeof value !== "object" || value === null) return [];
  if ("source" in value && "id" in value) {
    // The config has references only where it has secrets.
    return value.source === "env" ? [{ field, text: String(value.id) }] : [];
  }
  return Object.entries(value).flatMap(([key, inner]) => credentialsIn(inner, key));
}
