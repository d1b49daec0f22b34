/**
 * Whatever works without this package works with it. Each row's `run` uses one real program, and
 * returns what its user would see. It is run plainly, and in each of the row's `ways`.
 *
 * - `expected` is part of what the plain run must give, so that two failures cannot pass for a match.
 * - `isWrapperOnly` is for what only the lone wrapper has. Any other of its rows runs under `exec` too.
 * - `intended` names a difference that we mean, with the `fields` that it changes.
 */
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { openDesk } from "./desk.ts";
import { BROWSER } from "./rows/browser.ts";
import { DESKTOP } from "./rows/desktop.ts";
import { EXEC } from "./rows/exec.ts";
import { GIT } from "./rows/git.ts";
import { SERVERS } from "./rows/servers.ts";
import { SHARED, SHARED_IN_TURN } from "./rows/shared.ts";
import { SHELL } from "./rows/shell.ts";
import { SIGNALS } from "./rows/signals.ts";
import { SSH, SSH_IN_TURN } from "./rows/ssh.ts";
import { TERMINAL } from "./rows/terminal.ts";
import { TMUX } from "./rows/tmux.ts";
import { EXEC_FOR, PLAINLY } from "./ways.ts";

const ROWS = [
  SHELL,
  GIT,
  SERVERS,
  TERMINAL,
  TMUX,
  SIGNALS,
  SSH,
  SHARED,
  DESKTOP,
  BROWSER,
  EXEC,
].flat();

describe("a real program", { concurrency: 2 }, () => {
  describe("that the user may share", { concurrency: 1 }, () =>
    [...SHARED_IN_TURN, ...SSH_IN_TURN].forEach(check),
  );
  ROWS.forEach(check);
});

function check({ name, ways, isWrapperOnly, run, expected, intended }) {
  test(name, { timeout: 300_000 }, async (t) => {
    // What the plain run leaves must be gone before the others begin.
    let cleanUp;
    const desk = await openDesk({ after: (hook) => (cleanUp = hook) }, PLAINLY);
    const plain = await run(desk).finally(cleanUp);
    assert.deepEqual(plain, { ...plain, ...expected });
    for (const [field, value] of Object.entries(intended?.fields ?? {})) {
      assert.notDeepEqual(plain[field], value, "the intended difference is no difference");
    }

    const execWays = isWrapperOnly ? [] : ways.flatMap((way) => EXEC_FOR.get(way) ?? []);
    for (const way of [...ways, ...execWays]) {
      const title = `is the same ${way.name}${intended ? `, but ${intended.name}` : ""}`;
      await t.test(title, async (t) => {
        assert.deepEqual(await run(await openDesk(t, way)), { ...plain, ...intended?.fields });
      });
    }
  });
}
