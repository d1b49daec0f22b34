import assert from "node:assert/strict";
import { test } from "node:test";
import * as fc from "fast-check";
import {
  quoteArgument,
  quoteBatchArgument,
  splitCommandLine,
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
