import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { execa } from "execa";
import * as layout from "../../platform/darwin/layout.ts";
import { installFromConda, prefixOf } from "../programs/conda.ts";
import { createScene } from "../support/scene.ts";
import { LINUX } from "../support/systems.ts";
import { compile } from "./zig.ts";

const HEADERS = [
  "libproc.h",
  "limits.h",
  "mach/mach.h",
  "mach/mach_time.h",
  "stddef.h",
  "sys/event.h",
]
  .concat("sys/resource.h", "sys/sysctl.h", "time.h", "unistd.h")
  .map((header) => `#include <${header}>`);
const STRICT = ["-Werror", "-Wconversion", "-Wno-unguarded-availability-new"];

const claim = (truth) => `_Static_assert(${truth}, ${JSON.stringify(truth)});`;

/** A call with the table's types: a wrong one needs a conversion, which is an error here. */
function call(name, prototype) {
  const [, result, list] = /^(\w+) \w+\((.*)\)$/.exec(prototype);
  const types = list.split(", ").filter(Boolean);
  const parameters = types.map((type, index) => `${type} a${index}`).join(", ") || "void";
  const invocation = `${name}(${types.map((_, index) => `a${index}`).join(", ")})`;
  const sameResult = claim(`sizeof(${invocation}) == sizeof(${result})`);
  return `${result} call_${name}(${parameters}) { ${sameResult} return ${invocation}; }`;
}

function toC({ CONSTANTS, STRUCTS, FUNCTIONS }) {
  return [
    ...HEADERS,
    ...Object.entries(CONSTANTS).map(([name, value]) => claim(`${name} == ${value}`)),
    ...Object.values(STRUCTS).flatMap(({ type, size, fields }) => [
      claim(`sizeof(${type}) == ${size}`),
      ...Object.values(fields).flatMap(([member, offset, bytes]) => [
        claim(`offsetof(${type}, ${member}) == ${offset}`),
        claim(`sizeof(((${type} *)0)->${member}) == ${bytes}`),
      ]),
    ]),
    ...Object.entries(FUNCTIONS).map(([name, prototype]) => call(name, prototype)),
  ].join("\n");
}

/** A Mac has its own SDK. */
function build(t, table, arch) {
  const { folder } = createScene(t);
  const source = join(folder, "check.c");
  writeFileSync(source, `${toC(table)}\n`);
  const args = [...STRICT, "-c", "-o", join(folder, "check.o"), source];
  if (process.platform !== "darwin") return compile("-target", `${arch}-macos`, ...args);
  return execa("cc", ["-arch", arch.replace("aarch64", "arm64"), ...args]);
}

describe("Apple's headers, for the darwin back end", () => {
  for (const arch of ["aarch64", "x86_64"]) {
    test(`agree with every number and prototype on ${arch}`, (t) => build(t, layout, arch));
  }

  test("libSystem exports every function", LINUX, async () => {
    await installFromConda("zig");
    const exported = readFileSync(
      join(prefixOf("zig"), "lib/zig/libc/darwin/libSystem.tbd"),
      "utf8",
    );
    for (const name of Object.keys(layout.FUNCTIONS)) {
      assert.ok(new RegExp(`\\s_${name}[,\\s]`).test(exported), name);
    }
  });

  test("refuse a wrong constant, size, offset or prototype", async (t) => {
    const wrong = structuredClone({ ...layout });
    wrong.CONSTANTS.SZOMB = 6;
    wrong.STRUCTS.event.size = 36;
    wrong.STRUCTS.process.fields.groupId[1] = 568;
    wrong.FUNCTIONS.getsid = "int getsid(long)";
    const { stderr } = await build(t, wrong, "aarch64").then(assert.fail, (error) => error);
    for (const fault of [/SZOMB == 6/, /kevent\) == 36/, /e_pgid\) == 568/, /'long' to 'pid_t'/]) {
      assert.match(stderr, fault);
    }
  });
});
