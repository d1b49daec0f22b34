import { join } from "node:path";
import { shellLine } from "../../support/shell.ts";
import { until } from "../../support/wait.ts";
import { isRunning } from "../../support/witness.ts";
import { UNDER_SUPERVISOR, UNDER_WRAPPER } from "../ways.ts";

const ways = [UNDER_WRAPPER, UNDER_SUPERVISOR];

/** A program starts tmux and stays until it is stopped. The user types into that tmux. */
async function startTmux({ start, beside, cwd, scene }) {
  const tmux = ["tmux", "-S", join(cwd, "socket"), "-f", "/dev/null"];
  scene.defer(() => beside([...tmux, "kill-server"]));
  const program = await start(["sh", "-c", '"$@" && cat', "sh", ...tmux, "new", "-d", "sh"]);
  for (const stream of [program.stdout, program.stderr]) stream.resume();
  await until("tmux has a session", async () => !(await beside([...tmux, "has-session"])).failed);
  const screen = () => beside([...tmux, "capture-pane", "-p"]);

  return {
    program,
    leave: () => beside([...tmux, "kill-server"]),
    /** Resolves once the shell has run the line, and says whether it could. */
    async enter(line, shown) {
      if ((await beside([...tmux, "send-keys", line, "Enter"])).failed) return false;
      return until(`tmux shows ${shown}`, async () => (await screen()).stdout.includes(shown));
    },
  };
}

export const TMUX = [
  {
    name: "tmux knows the folder of a pane that runs a command",
    ways: [UNDER_WRAPPER],
    async run({ beside, cwd, front, scene, files }) {
      const tmux = (...words) =>
        beside(["tmux", "-S", join(cwd, "socket"), "-f", "/dev/null", ...words]);
      scene.defer(() => tmux("kill-server"));
      await tmux("new", "-d", "-c", "/", "bash --norc");
      const command = shellLine([...front, "sh", "-c", "sleep 0.5; echo >up; read line"]);
      await tmux("send-keys", `cd ${shellLine([cwd])}; ${command}`, "Enter");
      await until("it runs", () => files().up);
      return { isRight: (await tmux("display", "-p", "#{pane_current_path}")).stdout === cwd };
    },
    expected: { isRight: true },
  },
  {
    name: "tmux outlives the program that started it",
    ways,
    async run(desk) {
      const { program, enter } = await startTmux(desk);
      await enter("kept=42; echo set-$kept", "set-42");
      const status = await program.stop();
      const answers = await enter("echo $kept >note; echo wrote-$kept", "wrote-42");
      return { status, answers, files: desk.files() };
    },
    expected: { status: 0, answers: true, files: { note: "42\n" } },
  },
  ...Object.entries({
    "with nohup": { line: (job) => `(nohup ${job} >/dev/null 2>&1 &)` },
    "with no environment": { line: (job) => `(env -i nohup ${job} >/dev/null 2>&1 &)` },
    "with setsid, before they leave it": {
      line: (job) => `(setsid ${job} >/dev/null 2>&1 &)`,
      leaves: true,
    },
  }).map(([how, { line, leaves }]) => ({
    name: `a job that the user detaches from that tmux, ${how}`,
    ways,
    async run(desk) {
      const { program, enter, leave } = await startTmux(desk);
      await enter(`${line(shellLine(desk.scene.shape("polite")))}; echo detached-$?`, "detached-0");
      const pid = await desk.scene.grown();
      if (leaves) await leave();
      return { status: await program.stop(), jobLives: await isRunning(pid) };
    },
    expected: { status: 0, jobLives: true },
  })),
];
