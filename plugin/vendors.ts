/** All that is known of particular agents. */

/** A home folder that a Gateway keeps for an agent, so that it can log in from a key alone. */
export type Home = {
  variable: string;
  /** The user's own, in their home folder, and the Gateway's, where the official plugin has it. */
  own: string;
  gateways: string;
  /** The file that holds a login, and what it has in it for a key. */
  login: { file: string; keyField: string; keyVariables: string[] };
  /** The main settings, and what they say if a login is kept somewhere else. */
  config: { file: string; keyring: RegExp };
  /** The rest of the user's settings. */
  settings: string[];
  /** A cache of the agent's that holds its variables, and so its key. */
  cache: string;
  /** Where conversations are, each in a file that has its id in its name. */
  transcripts: string;
};

export type Vendor = {
  /** Matches its command's words, joined by spaces. */
  command: RegExp;
  /** It sends no text after its answer to a prompt, so a turn need not wait for any. */
  isInOrder?: boolean;
  /** OpenClaw puts one of these, and a slash, before the name of a model. */
  providers?: string[];
  /** Clouds that serve its models among others', and what the names of its own have in them. */
  clouds?: { providers: string[]; models: RegExp };
  /** It resumes a conversation in the mode and on the model that it last had, unless it is given these. */
  defaults?: { mode: string; model: string };
  /** It may begin in this mode, in which it asks for no permission. */
  unaskingMode?: string;
  /** It takes a model that it does not list only if this variable names it at its start. */
  extraModel?: { variable: string; names: RegExp };
  home?: Home;
  /** It is the Gateway's own client, so it needs the Gateway's credentials. */
  isGatewayClient?: boolean;
  refusesMcpServers?: boolean;
  /** If it is offered its client's files, it cannot create one: it misreads "not found". */
  needsOwnFiles?: boolean;
};

const VENDORS: Record<string, Vendor> = {
  claude: {
    command: /claude-(agent|code)-acp/,
    isInOrder: true,
    providers: ["anthropic", "claude-cli"],
    clouds: {
      providers: [
        "amazon-bedrock",
        "amazon-bedrock-mantle",
        "anthropic-vertex",
        "microsoft-foundry",
      ],
      models: /claude|^arn:/i,
    },
    defaults: { mode: "default", model: "default" },
    unaskingMode: "auto",
    extraModel: { variable: "ANTHROPIC_CUSTOM_MODEL_OPTION", names: /claude-|\// },
  },
  codex: {
    command: /codex-acp/,
    isInOrder: true,
    providers: ["openai", "openai-codex", "codex", "codex-cli"],
    clouds: {
      providers: ["azure-openai", "azure-openai-responses", "microsoft-foundry"],
      models: /gpt|codex|^o\d/i,
    },
    home: {
      variable: "CODEX_HOME",
      own: ".codex",
      gateways: "codex-home",
      login: {
        file: "auth.json",
        keyField: "OPENAI_API_KEY",
        keyVariables: ["CODEX_API_KEY", "OPENAI_API_KEY"],
      },
      config: {
        file: "config.toml",
        keyring: /^\s*cli_auth_credentials_store\s*=\s*["'](keyring|auto)/m,
      },
      settings: [
        "AGENTS.md",
        "AGENTS.override.md",
        ".env",
        "hooks.json",
        "agents",
        "prompts",
        "rules",
        "skills",
      ],
      cache: "shell_snapshots",
      transcripts: "sessions",
    },
  },
  gemini: {
    command: /gemini\S* .*-acp\b/,
    isInOrder: true,
    providers: ["google", "google-vertex", "google-gemini-cli"],
    needsOwnFiles: true,
  },
  openclaw: {
    command: /(^|[\s/\\])openclaw([@.]\S+)?( --dev| --profile[ =]\S+)* acp( |$)/,
    isGatewayClient: true,
    refusesMcpServers: true,
  },
};

export const HOMES = Object.values(VENDORS).flatMap(({ home }) => home ?? []);

/** By its command, or else by its name, since a script of the operator's may stand in front of it. */
export function vendorOf(agent: string | undefined, command: readonly string[]): Partial<Vendor> {
  const line = command.join(" ");
  const byName = Object.entries(VENDORS).find(([name]) => name === agent?.trim().toLowerCase());
  const byCommand = Object.values(VENDORS).find((vendor) => vendor.command.test(line));
  // A command that only has a vendor's name gets no credentials, and may send late text.
  return byCommand ?? { ...byName?.[1], isGatewayClient: false, isInOrder: false };
}
