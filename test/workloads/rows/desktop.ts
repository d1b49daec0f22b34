/** What a session leaves on the user's display, and on one of its own. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { until } from "../../support/wait.ts";
import { leaving, openDisplay, trackLeftovers } from "../leftovers.ts";
import { UNDER_SUPERVISOR, UNDER_WRAPPER } from "../ways.ts";

const ways = [UNDER_WRAPPER, UNDER_SUPERVISOR];
const QUIETLY = ">/dev/null 2>&1";
const GVIM = `gvim -u NONE -n --servername EDITOR notes ${QUIETLY}
  until vim.gtk3 --serverlist | grep -q EDITOR; do sleep 0.1; done`;
const OWN_DISPLAY = `Xvfb -displayfd 3 -noreset -nolisten tcp -nolisten unix 3>number ${QUIETLY} &
  until [ -s number ]; do sleep 0.05; done; export DISPLAY=:$(cat number)`;

export const DESKTOP = [
  ...Object.entries({ xclip: "xclip -selection clipboard", xsel: "xsel --input --clipboard" }).map(
    ([name, command]) => ({
      name: `what ${name} has copied stays on the user's clipboard, and a second copy replaces it`,
      ways,
      async run(desk) {
        await openDisplay(desk);
        const { begin, running } = trackLeftovers(desk);
        const paste = async () => (await desk.beside(["xsel", "--output", "--clipboard"])).stdout;
        for (const text of ["first", "second"]) {
          const finish = await begin(`printf ${text} | ${command} ${QUIETLY}`);
          await until("it is copied", async () => (await paste()) === text);
          await finish();
        }
        await until("the first holder has gone", () => running(name).length <= 1);
        return { pasted: await paste() };
      },
      expected: { pasted: "second" },
    }),
  ),
  {
    name: "gvim keeps the user's unsaved text",
    ways,
    async run(desk) {
      await openDisplay(desk);
      const finish = await trackLeftovers(desk).begin(GVIM);
      const ask = (expression) =>
        desk.beside(["vim.gtk3", "--servername", "EDITOR", "--remote-expr", expression]);
      await ask("setline(1, 'unsaved')");
      await finish();
      await ask("execute('write')");
      return { text: readFileSync(join(desk.cwd, "notes"), "utf8") };
    },
    expected: { text: "unsaved\n" },
  },
  ...[
    { where: "beside the user's", hasDisplay: true, script: GVIM, name: "gvim" },
    { where: "where the user has none", hasDisplay: false, script: GVIM, name: "gvim" },
    {
      where: "beside the user's",
      hasDisplay: true,
      script: `echo | xclip ${QUIETLY}`,
      name: "xclip",
    },
  ].map(({ where, hasDisplay, script, name }) => ({
    name: `${name} is left behind on a display of the session's, ${where}`,
    ways: [UNDER_SUPERVISOR],
    run: leaving(`${OWN_DISPLAY}\n${script}`, name, { hasDisplay }),
    expected: { status: 0, lives: 1 },
    intended: { name: "it is stopped", fields: { lives: 0 } },
  })),
];
