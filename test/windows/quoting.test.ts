import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import {
  quoteArgument,
  quoteBatchArgument,
  splitCommandLine,
  splitWrittenLine,
} from "../../platform/windows/quoting.ts";

const awkward = fc.string({ unit: fc.constantFrom(...'a é\t"\\&%^') });

test("a line splits back into the arguments that it was made of", () => {
  fc.assert(
    fc.property(fc.array(awkward), (args) => {
      assert.deepEqual(splitCommandLine(args.map(quoteArgument).join(" ")), args);
    }),
    { numRuns: 2000 },
  );
});

test("neither of cmd.exe's two readings finds an operator in a batch argument", () => {
  fc.assert(
    fc.property(awkward, (argument) => {
      const quoted = quoteBatchArgument(argument);
      assert.doesNotMatch(quoted.replace(/\^./g, ""), /["%&^]/);
      const passedOn = quoted.replace(/\^(.)/g, "$1");
      assert.doesNotMatch(passedOn.replace(/"[^"]*"/g, ""), /["&^]/);
    }),
    { numRuns: 2000 },
  );
});

const WRITTEN = [
  { line: String.raw`node C:\agents\a.js`, words: ["node", "C:\\agents\\a.js"] },
  { line: String.raw`"C:\my tools\a.exe" --acp`, words: ["C:\\my tools\\a.exe", "--acp"] },
  { line: String.raw`a 'C:\my tools\' '"b"'`, words: ["a", "C:\\my tools\\", '"b"'] },
  { line: String.raw`\\server\share\a.exe .\b\ `, words: ["\\\\server\\share\\a.exe", ".\\b\\"] },
  { line: String.raw`a --in="C:\b c\\" \"d\"`, words: ["a", "--in=C:\\b c\\", '"d"'] },
  { line: String.raw`a C:\Users\O'Brien\b.js c`, words: ["a", "C:\\Users\\O'Brien\\b.js", "c"] },
  { line: ` a\t"" ''\r\n"it's" "b c`, words: ["a", "", "", "it's", "b c"] },
];

for (const { line, words } of WRITTEN) {
  test(`the agent line ${JSON.stringify(line)} keeps its paths`, () => {
    assert.deepEqual(splitWrittenLine(line), words);
  });
}

test("an agent line takes the quoting of any Windows program", () => {
  fc.assert(
    fc.property(fc.array(awkward), (args) => {
      assert.deepEqual(splitWrittenLine(args.map(quoteArgument).join(" ")), args);
    }),
    { numRuns: 2000 },
  );
});
