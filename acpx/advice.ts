/** What to do about the failures that have a known remedy. Advice ends nothing, so a guess is harmless. */
import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { describeMemory, expandHome, namesIn, type LeasedTree } from "../leases/internal.ts";
import { HOW_TO_DISCARD, NO_SUCH_SESSION } from "./errors.ts";
import type { AcpRuntimeTurnInput } from "./types.ts";

export const HOW_TO_RESTART = "close the session, which keeps its conversation, and open it again";
export const NOBODY_TO_ASK = "The agent asked for a permission that nobody could give.";
/** The `detailCode` of a message that is over ACPX's limit. */
export const TOO_LARGE = "ACP_MESSAGE_TOO_LARGE";

const ACPX_LIMIT_BYTES = 64 * 2 ** 20;
/** An agent that is built on ACP's own SDK hangs up on a larger message. */
const SDK_LIMIT_BYTES = 32 * 2 ** 20;
const LOGIN_REFUSED = /\b401\b|unauthori[sz]ed|authenticat|api[ _-]?key|token (has )?expired/i;
/** Codex reports a refused login as the last words of a turn that has ended well. */
const REFUSAL_AS_REPLY = /^unexpected status 401\b.*, url: /s;

/** Throws if the prompt is over the limit that ACPX has for what it reads. */
export function assertPromptFits(input: AcpRuntimeTurnInput): void {
  const limit = Number(process.env.ACPX_MAX_ACP_MESSAGE_BYTES?.trim() || ACPX_LIMIT_BYTES);
  const size = sizeOf(input);
  if (!(limit > 0 && size > limit)) return;
  const message =
    `The message has ${describeMemory(size)}, and the limit is ${describeMemory(limit)} (${limit} bytes). ` +
    "Put it in a file for the agent to read, or raise ACPX_MAX_ACP_MESSAGE_BYTES.";
  throw Object.assign(new Error(message), { detailCode: TOO_LARGE, retryable: false });
}

/** Throws if a reply ended with what is really the agent's failure to log in. */
export function assertNotRefused(lastText: string): void {
  if (!REFUSAL_AS_REPLY.test(lastText)) return;
  throw Object.assign(new Error(lastText.trim()), { detailCode: "AUTH_REQUIRED" });
}

/** A line to add to the error of a turn, or nothing. */
export function adviseOnTurn(error: unknown, input: AcpRuntimeTurnInput): string {
  const { code, detailCode, message = "" } = Object(error) as Record<string, string | undefined>;
  if (code === "PERMISSION_PROMPT_UNAVAILABLE") {
    return (
      `\n${NOBODY_TO_ASK} Set permissionMode to "approve-all" ` +
      'to allow such requests, or nonInteractivePermissions to "deny" to refuse them and go on.'
    );
  }
  if (sizeOf(input) > SDK_LIMIT_BYTES) {
    const size = describeMemory(sizeOf(input));
    return `\nThe message had ${size}, and many agents have a limit of 32 MiB. Put it in a file for the agent to read.`;
  }
  // An agent may load a conversation only when it is prompted.
  if (NO_SUCH_SESSION.test(message)) return `\nIf it has lost the conversation, ${HOW_TO_DISCARD}.`;
  if (detailCode !== "AUTH_REQUIRED" && !LOGIN_REFUSED.test(message)) return "";
  return `\nThe agent's login was refused. A running agent keeps its old key, so once you have replaced that, ${HOW_TO_RESTART}.`;
}

/** npx cannot go on with an install that was cut off. It writes a folder's package.json last. */
export function adviseOnStart({ request: { command, env }, stderrTail }: LeasedTree): string {
  if (!/\bnp[mx]\b/.test([...command, stderrTail].join(" "))) return "";
  const top = join(npmCacheOf(env), "_npx");
  const folders = (existsSync(top) ? namesIn(top) : []).map((name) => join(top, name));
  const halfWritten = folders.filter(
    (folder) =>
      !existsSync(join(folder, "package.json")) ||
      existsSync(join(folder, "concurrency.lock")) ||
      (stderrTail.includes(folder) && stderrTail.includes("ENOTEMPTY")),
  );
  if (halfWritten.length === 0) return "";
  return `\nnpx has a half-written install. Remove ${halfWritten.join(" and ")}, and give the next start more time.`;
}

function npmCacheOf(env: NodeJS.ProcessEnv): string {
  const home = env.HOME ?? homedir();
  const config = join(home, ".npmrc");
  const settings = existsSync(config) ? readFileSync(config, "utf8") : "";
  const chosen =
    env.npm_config_cache ??
    env.NPM_CONFIG_CACHE ??
    /^\s*cache\s*=\s*"?(.*?)"?\s*$/m.exec(settings)?.[1];
  if (chosen) return expandHome(chosen);
  return env.LOCALAPPDATA ? join(env.LOCALAPPDATA, "npm-cache") : join(home, ".npm");
}

function sizeOf({ text, attachments = [] }: AcpRuntimeTurnInput): number {
  return attachments.reduce((sum, { data }) => sum + data.length, Buffer.byteLength(text));
}
