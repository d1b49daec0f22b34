import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";
import typescript from "typescript-eslint";

/** What each folder may import from the others. Imports run one way only. */
const MAY_IMPORT = {
  visibility: [],
  platform: [],
  wrapper: ["platform/"],
  controller: ["platform/", "visibility/", "wrapper/protocol"],
  cli: ["controller/", "platform/errors", "platform/node-version"],
  plugin: ["controller/", "platform/agent-line", "platform/errors"],
};

const FOLDERS = [...Object.keys(MAY_IMPORT), "build", "test"].join("|");
const KOFFI = { regex: "^koffi", message: "Foreign calls belong in platform/." };
const ACPX = { regex: "^acpx/", message: "Only controller/acpx/ knows ACPX." };
const PACKAGES = { regex: "^[^.]", message: "visibility/ has no I/O and no dependency." };

function imports(folder, banned, files = `${folder}/**`) {
  const allowed = [`${folder}/`, ...MAY_IMPORT[folder]];
  const oneWay = {
    regex: `^(\\.\\./)+(?!${allowed.join("|")})(${FOLDERS})/`,
    message: `${folder}/ may import only from: ${allowed.join(", ")}.`,
  };
  return {
    files: [files],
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
    rules: {
      "@typescript-eslint/explicit-function-return-type": ["error", { allowExpressions: true }],
      "@typescript-eslint/no-confusing-void-expression": ["error", { ignoreArrowShorthand: true }],
      "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
    },
  },
  imports("visibility", [PACKAGES]),
  imports("platform", [ACPX]),
  imports("wrapper", [KOFFI, ACPX]),
  imports("controller", [KOFFI, ACPX]),
  imports("controller", [KOFFI], "controller/acpx/**"),
  imports("cli", [KOFFI, ACPX]),
  imports("plugin", [KOFFI, ACPX]),
  {
    files: ["{wrapper,controller,cli,plugin}/**"],
    rules: {
      "no-restricted-properties": [
        "error",
        { property: "kill", message: "Every signal goes through platform/signal.ts." },
        { property: "deliver", message: "Every signal goes through platform/signal.ts." },
        { object: "process", property: "platform", message: "Only platform/ differs by OS." },
      ],
    },
  },
);
