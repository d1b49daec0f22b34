/**
 * Whatever works without this package works with it. Each row's `run` uses one real program, and
 * returns what its user would see. It is run plainly, and in each of the row's `ways`.
 *
 * - `expected` is part of what the plain run must give, so that two failures cannot pass for a match.
 * - `intended` names a difference that we mean, with the `fields` that it changes.
 */
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { openDesk } from "./desk.ts";
import { BROWSER } from "./rows/browser.ts";
import { GIT } from "./rows/git.ts";
import { SERVERS } from "./rows/servers.ts";
import { SHARED } from "./rows/shared.ts";
import { SHELL } from "./rows/shell.ts";
import { SIGNALS } from "./rows/signals.ts";
import { SSH } from "./rows/ssh.ts";
import { TERMINAL } from "./rows/terminal.ts";
import { TMUX } from "./rows/tmux.ts";
import { PLAINLY } from "./ways.ts";

const ROWS = [SHELL, GIT, SERVERS, TERMINAL, TMUX, SIGNALS, SSH, SHARED, BROWSER].flat();

describe("a real program", { concurrency: 2 }, () => {
  for (const { name, ways, run, expected, intended } of ROWS) {
    test(name, { timeout: 300_000 }, async (t) => {
      const plain = await run(await openDesk(t, PLAINLY));
      assert.deepEqual(plain, { ...plain, ...expected });
      for (const [field, value] of Object.entries(intended?.fields ?? {})) {
        assert.notDeepEqual(plain[field], value, "the intended difference is no difference");
      }

      for (const way of ways) {
        const title = `is the same ${way.name}${intended ? `, but ${intended.name}` : ""}`;
        await t.test(title, async (t) => {
          assert.deepEqual(await run(await openDesk(t, way)), { ...plain, ...intended?.fields });
        });
      }
    });
  }
});
