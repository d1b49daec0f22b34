/** Which of the Gateway's variables its agents do not get. */
import type { GatewayConfig } from "./host.ts";

export type EnvRules = { withholdEnv: string[]; passEnv: string[] };

/** How the names of OpenClaw's own variables begin, and those of its chat channels. */
const OWNERS =
  `OPENCLAW CLAWDBOT BLUEBUBBLES BUZZ CLICKCLACK DISCORD FEISHU GOOGLE_CHAT IRC LINE MATRIX
  MATTERMOST MSTEAMS NEXTCLOUD_TALK NOSTR QQBOT SIGNAL SLACK SYNOLOGY_CHAT TELEGRAM TLON TWILIO TWITCH
  WECHAT WECOM WHATSAPP ZALO`.split(/\s+/);
const CREDENTIAL =
  /TOKEN(?!S)|PASSWORD|SECRET(?!_?S(TORE|OURCE)?(_|$))|(PRIVATE|ENCRYPT)_?KEY|SERVICE_?ACCOUNT|(WEBHOOK|INCOMING)_?URL/i;
/** A shorter value could be any variable's by chance. */
const SHORTEST_SECRET = 6;

/** The config may take a credential from a variable of any name, so a value gives it away too. */
export function findWithheld(
  env: NodeJS.ProcessEnv,
  { gateway, channels, hooks, cron }: GatewayConfig,
  { withholdEnv, passEnv }: EnvRules,
): string[] {
  const found = credentialsIn([gateway?.auth, gateway?.remote, channels, hooks, cron]);
  const isCredential = (name: string, value = ""): boolean =>
    found.includes(name) ||
    (value.length >= SHORTEST_SECRET && found.includes(value)) ||
    (CREDENTIAL.test(name) && OWNERS.some((owner) => name.toUpperCase().startsWith(`${owner}_`)));
  return Object.keys(env).filter(
    (name) =>
      isListed(name, withholdEnv) || (!isListed(name, passEnv) && isCredential(name, env[name])),
  );
}

export function isListed(name: string, names: string[]): boolean {
  return names.some((each) => each.toUpperCase() === name.toUpperCase());
}

/** The value of each, or the name of the variable that it refers to. */
function credentialsIn(value: unknown, isCredential = false): string[] {
  if (typeof value === "string") return isCredential ? [value.replace(/^\$\{(\w+)\}$/, "$1")] : [];
  if (typeof value !== "object" || value === null) return [];
  if ("source" in value && "id" in value)
    return credentialsIn(value.id, isCredential && value.source === "env");
  return Object.entries(value).flatMap(([key, inner]) =>
    credentialsIn(inner, CREDENTIAL.test(key)),
  );
}
