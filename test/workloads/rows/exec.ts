/** What `exec` does for a program that drives a command, beyond what the lone wrapper does. */
import { createRequire } from "node:module";
import { text } from "node:stream/consumers";
import { spawn } from "node:child_process";
import { shellLine } from "../../support/shell.ts";
import { until } from "../../support/wait.ts";
import { isRunning } from "../../support/witness.ts";
import { MODULES } from "../clients.ts";
import { typeInShell } from "../terminal.ts";
import { UNDER_EXEC, UNDER_SUPERVISOR } from "../ways.ts";

const ways = [UNDER_EXEC];
const PYTHON = "/usr/bin/python3";

export const EXEC = [
  {
    name: "Python's REPL under node-pty, with Ctrl-C, a SIGINT from the program, Ctrl-Z and a resize",
    ways,
    async run({ front, options, scene }) {
      const [program, ...args] = [...front, PYTHON, "-q"];
      const pty = createRequire(`${MODULES}/`)("node-pty").spawn(program, args, {
        ...options,
        name: "dumb",
      });
      const exited = new Promise((resolve) => pty.onExit(resolve));
      scene.defer(() => (pty.destroy(), exited));
      let screen = "";
      pty.onData((text) => (screen += text));
      const shows = (pattern) => until(`it shows ${pattern}`, () => pattern.test(screen));
      await shows(/>>> /);
      pty.write("import os, time\r");
      for (const [round, interrupt] of [
        () => pty.write("\x03"),
        () => pty.kill("SIGINT"),
      ].entries()) {
        pty.write(`print("round", ${round}); time.sleep(100)\r`);
        await shows(new RegExp(`round ${round}`));
        interrupt();
        await shows(new RegExp(`round ${round}.*KeyboardInterrupt.*>>> `, "s"));
      }
      pty.write("\x1a");
      pty.resize(123, 40);
      // The pause outlasts any grace period that a signal may have started.
      pty.write("time.sleep(2); print('size', os.get_terminal_size()[0]); exit(5)\r");
      const { exitCode } = await exited;
      return {
        exitCode,
        interrupts: screen.match(/KeyboardInterrupt/g).length,
        size: /size (\d+)/.exec(screen)?.[1],
      };
    },
    expected: { exitCode: 5, interrupts: 2, size: "123" },
  },
  {
    name: "Python's subprocess.run kills a command at its timeout",
    ways,
    async run({ beside, front, scene }) {
      const script = `import os, subprocess, sys, time
class Ready(subprocess.Popen):
    def __enter__(self):
        while not os.path.exists(sys.argv[1]): time.sleep(0.05)
        return self
subprocess.Popen = Ready
try: subprocess.run(sys.argv[2:], timeout=0.1, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
except subprocess.TimeoutExpired: print("timed out")`;
      const command = [
        ...front,
        "sh",
        "-c",
        '"$@"; exec sleep 100',
        "sh",
        ...scene.shape("daemon"),
      ];
      const { stdout } = await beside([
        PYTHON,
        "-c",
        script,
        `${scene.treeFolder}/ready`,
        ...command,
      ]);
      if (front.length > 0) await scene.cleared();
      return { stdout, daemonLives: await isRunning(await scene.grown()) };
    },
    expected: { stdout: "timed out" },
    intended: { name: "its daemon is cleared", fields: { daemonLives: false } },
  },
  {
    name: "a command that leaves a job behind in a terminal",
    ways,
    async run(desk) {
      const job = `${shellLine(desk.scene.shape("polite"))} >/dev/null 2>&1 &`;
      const terminal = await typeInShell(desk, ["sh", "-c", `${job} read line`]);
      await desk.scene.grown();
      const { screen, status } = await terminal.finish("\n");
      return { screen: screen.replace(/\d+/g, "N"), status };
    },
    expected: { screen: "\nshell> ", status: 0 },
    intended: {
      name: "one line names it",
      fields: { screen: "\nacpx-lifecycle: sh-N: stopped perl (N)\nshell> " },
    },
  },
  {
    name: "a command is given files by process substitution, and leaves the terminal's mode as it has set it",
    ways,
    async run(desk) {
      const script = 'cat "$0" "$1"; stty -icrnl';
      const terminal = await typeInShell(
        desk,
        ["sh", "-c", script],
        (typed) => `${typed} <(echo a) <(echo b); stty -a | grep -o -e -icrnl`,
      );
      return terminal.finish("");
    },
    expected: { screen: "a\nb\n-icrnl\nshell> " },
  },
  {
    name: "ripgrep searches its folder when its stdin is ignored",
    ways: [UNDER_SUPERVISOR],
    async run({ write, options, supervisor }) {
      write("hay.txt", "a needle\n");
      const stdio = ["ignore", "pipe", "pipe"];
      const { stdout } = await (supervisor?.spawn ?? spawn)("rg", ["needle"], {
        ...options,
        stdio,
      });
      return { found: await text(stdout) };
    },
    expected: { found: "hay.txt:a needle\n" },
  },
];
