import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";
import typescript from "typescript-eslint";
import { noCycle } from "./build/no-cycle.mjs";

const ENTRIES = ["operator/index", "controller/index", "controller/stored", "leases/internal"];
const BELOW_SESSIONS = ["leases/internal", "platform/", "visibility/index", "wrapper/protocol"];

/** What each folder may import from the others. Imports run one way only. */
const MAY_IMPORT = {
  visibility: [],
  platform: [],
  wrapper: ["platform/"],
  leases: ["platform/", "wrapper/protocol", "wrapper/channel", "wrapper/keep"],
  mcp: ["leases/internal", "leases/not-bundled", "platform/environment", "platform/errors"],
  exec: ["leases/internal", "leases/standby", "platform/"],
  owners: BELOW_SESSIONS,
  conversations: [...BELOW_SESSIONS, "owners/index"],
  acpx: [...BELOW_SESSIONS, "owners/index", "conversations/index"],
  sessions: [...BELOW_SESSIONS, "owners/index", "conversations/index", "acpx/index"],
  controller: [
    ...BELOW_SESSIONS,
    "owners/index",
    "conversations/index",
    "acpx/index",
    "sessions/index",
  ],
  operator: ["controller/stored", "leases/internal", "platform/"],
  cli: [...ENTRIES, "exec/index", "exec/begin", "platform/"],
  plugin: [
    ...ENTRIES,
    "cli/commands",
    "platform/agent-line",
    "platform/socket",
    "platform/types",
    "platform/errors",
  ],
};

const FOLDERS = [...Object.keys(MAY_IMPORT), "build", "test"].join("|");
const KOFFI = { regex: "^koffi", message: "Foreign calls belong in platform/." };
const ACPX = { regex: "^acpx/", message: "Only acpx/ knows ACPX's runtime." };
const ACPX_VALUES = { ...ACPX, allowTypeImports: true };
const ACP = {
  regex: "^(acpx|@agentclientprotocol)(/|$)",
  message: "leases/ knows nothing of ACP.",
};
const OPENCLAW = {
  regex: "^openclaw",
  message: "Only plugin/openclaw.ts loads OpenClaw's modules.",
};
const PACKAGES = { regex: "^[^.]", message: "visibility/ has no I/O and no dependency." };

function imports(folder, banned) {
  const allowed = [`${folder}/`, ...MAY_IMPORT[folder]];
  const oneWay = {
    regex: `^(\\.\\./)+(?!${allowed.join("|")})(${FOLDERS})/`,
    message: `${folder}/ may import only from: ${allowed.join(", ")}.`,
  };
  return {
    files: [`${folder}/**`],
    rules: { "no-restricted-imports": ["error", { patterns: [oneWay, ...banned] }] },
  };
}

export default defineConfig(
  { ignores: ["dist", "release", ".cache"] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node } },
  { files: ["test/**/*.ts"], extends: [typescript.configs.recommended] },
  {
    files: ["**/*.ts"],
    ignores: ["test/**"],
    extends: [typescript.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    plugins: { local: { rules: { "no-cycle": noCycle } } },
    rules: {
      "local/no-cycle": "error",
      "@typescript-eslint/explicit-function-return-type": ["error", { allowExpressions: true }],
      "@typescript-eslint/no-confusing-void-expression": ["error", { ignoreArrowShorthand: true }],
      "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
    },
  },
  imports("visibility", [PACKAGES]),
  imports("platform", [ACPX]),
  imports("wrapper", [KOFFI, ACPX]),
  imports("leases", [KOFFI, ACP]),
  imports("controller", [KOFFI, ACPX]),
  imports("sessions", [KOFFI, ACPX]),
  imports("acpx", [KOFFI]),
  imports("conversations", [KOFFI, ACPX_VALUES]),
  imports("owners", [KOFFI, ACPX_VALUES]),
  imports("mcp", [KOFFI, ACP]),
  imports("exec", [KOFFI, ACP]),
  imports("operator", [KOFFI, ACPX]),
  imports("cli", [KOFFI, ACPX]),
  imports("plugin", [KOFFI, ACPX, OPENCLAW]),
  {
    files: ["{owners,conversations,acpx,sessions,controller}/**"],
    rules: {
      "no-restricted-syntax": [
        "error",
        {
          selector: "PropertyDefinition[readonly!=true][key.type!='PrivateIdentifier']",
          message: "Only its own class assigns a field. Make it private or readonly.",
        },
      ],
    },
  },
  {
    files: [
      "{wrapper,leases,mcp,exec,owners,conversations,acpx,sessions,controller,operator,cli,plugin}/**",
    ],
    rules: {
      "no-restricted-properties": [
        "error",
        { property: "kill", message: "Every signal goes through platform/signal.ts." },
        { property: "deliver", message: "Every signal goes through platform/signal.ts." },
        { property: "deliverAtDeath", message: "Every signal goes through platform/signal.ts." },
        { object: "process", property: "platform", message: "Only platform/ differs by OS." },
      ],
    },
  },
);
