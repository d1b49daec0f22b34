/** The three real agents: how each is pointed at a model server, and how that has to answer. */
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { modulesOf } from "../programs/npm.ts";
import { anthropic, google, openAi } from "./protocols.ts";

const bin = (name) => join(modulesOf("agents"), ".bin", name);

export const CLAUDE = {
  name: "claude",
  command: [bin("claude-agent-acp")],
  engine: join(modulesOf("agents"), "@anthropic-ai/claude-agent-sdk-linux-x64/claude"),
  transcripts: ".claude/projects",
  protocol: anthropic,
  shellCall: (command, more) => ({ name: "Bash", input: { command, ...more } }),
  env: (url) => ({
    ANTHROPIC_BASE_URL: url,
    ANTHROPIC_API_KEY: "not-a-real-key",
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
  }),
  files: () => ({}),
};

export const CODEX = {
  name: "codex",
  command: [bin("codex-acp")],
  transcripts: ".codex/sessions",
  protocol: openAi,
  shellCall: (cmd) => ({ name: "exec_command", input: { cmd } }),
  env: () => ({ INITIAL_AGENT_MODE: "agent-full-access" }),
  files: (url) => ({
    ".codex/config.toml": [
      'model = "scripted"',
      'model_provider = "scripted"',
      "[model_providers.scripted]",
      'name = "scripted"',
      `base_url = "${url}"`,
      'wire_api = "responses"',
    ].join("\n"),
  }),
};

export const GEMINI = {
  name: "gemini",
  command: [bin("gemini"), "--acp"],
  transcripts: ".gemini/tmp",
  protocol: google,
  shellCall: (command) => ({ name: "run_shell_command", input: { command } }),
  env: (url) => ({
    GOOGLE_GEMINI_BASE_URL: url,
    GEMINI_API_KEY: "not-a-real-key",
    GEMINI_MODEL: "gemini-2.5-pro",
    GEMINI_CLI_TRUST_WORKSPACE: "true",
  }),
  files: () => ({
    ".gemini/settings.json": JSON.stringify({
      security: { auth: { selectedType: "gemini-api-key" } },
    }),
  }),
};

export const VENDORS = [CLAUDE, CODEX, GEMINI];

/** Sets a home up for an agent whose model is at this address. Returns the agent's environment. */
export function settle(vendor, home, url) {
  mkdirSync(home, { recursive: true });
  for (const [file, text] of Object.entries(vendor.files(url))) {
    mkdirSync(dirname(join(home, file)), { recursive: true });
    writeFileSync(join(home, file), text);
  }
  return { HOME: home, ...vendor.env(url) };
}
