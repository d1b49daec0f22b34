import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { fixture } from "../../support/paths.ts";
import { shellLine } from "../../support/shell.ts";
import { until } from "../../support/wait.ts";
import { isRunning, processesNaming, signalIfRunning } from "../../support/witness.ts";
import { typeInShell } from "../terminal.ts";
import { UNDER_WRAPPER } from "../ways.ts";

const ways = [UNDER_WRAPPER];

async function openPython(desk) {
  const terminal = await typeInShell(desk, ["/usr/bin/python3", "-q"]);
  await terminal.readUntil(">>> ");
  return { ...terminal, enter: (line) => terminal.type(`${line}\n`, ">>> ") };
}

export const TERMINAL = [
  {
    name: "Python's REPL on a pty",
    ways,
    async run(desk) {
      const python = await openPython(desk);
      const answer = await python.enter("import os; 6 * 7, [os.isatty(n) for n in range(3)]");
      await python.enter("print('saved', file=open('note', 'w'))");
      const ending = await python.finish("exit(5)\n");
      return { answer: answer.split("\n")[1], ...ending, files: desk.files() };
    },
    expected: { answer: "(42, [True, True, True])", status: 5, files: { note: "saved\n" } },
  },
  {
    name: "Ctrl-C in Python's REPL",
    ways,
    async run(desk) {
      const python = await openPython(desk);
      await python.enter("import time");
      await python.type("print('work' + 'ing'); time.sleep(100)\n", "working\n");
      const interrupted = (await python.type("\x03", ">>> ")).includes("KeyboardInterrupt");
      // It outlasts any grace period that the key may have started.
      const answer = await python.enter("time.sleep(2); 6 * 7");
      return { interrupted, answer: answer.split("\n")[1], ...(await python.finish("exit()\n")) };
    },
    expected: { interrupted: true, answer: "42", status: 0 },
  },
  {
    name: "a prompt on /dev/tty",
    ways,
    async run(desk) {
      const script =
        'printf "Password: " >/dev/tty && read word </dev/tty && echo "${#word} letters"';
      const terminal = await typeInShell(desk, ["sh", "-c", script]);
      await terminal.readUntil("Password: ");
      return terminal.finish("secret\n");
    },
    expected: { screen: "secret\n6 letters\nshell> ", status: 0 },
  },
  ...Object.entries({
    "typed at the prompt": undefined,
    "run by a script": (typed) => `sh -c '"$@"; exit' sh ${typed}`,
  }).map(([how, lineOf]) => ({
    name: `Ctrl-Z and fg, on a command ${how}`,
    ways,
    async run(desk) {
      const script = 'echo "pid" $$.; read word; echo "got $word"';
      const terminal = await typeInShell(desk, ["sh", "-c", script], lineOf);
      const [pid] = /\d+/.exec(await terminal.readUntil("."));
      const stateOf = () => /\) (\w)/.exec(readFileSync(`/proc/${pid}/stat`, "utf8"))[1];
      for (let round = 0; round < 2; round++) {
        assert.match(await terminal.leave("\x1a"), /Stopped/);
        await until("it has stopped", () => stateOf() === "T");
        await terminal.type("fg\n", "read word");
        await until("it runs again", () => stateOf() === "S");
      }
      const { screen, status } = await terminal.finish("it\n");
      return { got: screen.includes("got it"), status };
    },
    expected: { got: true, status: 0 },
  })),
  {
    name: "Ctrl-Z and fg, before exec's witness is ready to hear a signal",
    ways,
    async run(desk) {
      const script = 'echo "pid" $$.; read word; sleep 1; echo "got $word"';
      const terminal = await typeInShell(desk, ["sh", "-c", script]);
      const [pid] = /\d+/.exec(await terminal.readUntil("."));
      const groupOf = (pid) => /\) \w \d+ (\d+)/.exec(readFileSync(`/proc/${pid}/stat`, "utf8"))[1];
      const witnesses = await execa("pgrep", ["-g", groupOf(pid), "-f", "acpx-witness"], {
        reject: false,
        lines: true,
      });
      for (const witness of witnesses.stdout) process.kill(Number(witness), "SIGSTOP");
      assert.match(await terminal.leave("\x1a"), /Stopped/);
      await terminal.type("fg\n", "read word");
      const { screen, status } = await terminal.finish("it\n");
      return { got: screen.includes("got it"), status };
    },
    expected: { got: true, status: 0 },
  },
  {
    name: "Ctrl-C and Ctrl-Z in vim",
    ways,
    async run(desk) {
      const terminal = await typeInShell(desk, ["vim.basic", "-u", "NONE", "-i", "NONE", "note"]);
      await terminal.readUntil("[New");
      await terminal.type("ikept\x1b:echo 6*7\r", "42");
      await terminal.type("\x03", "exit Vim");
      await terminal.type(":sleep 2 | echo 7*7\r", "49");
      const hasStopped = (await terminal.leave("\x1a")).includes("Stopped");
      const { status } = await terminal.finish("fg\n:wq\n");
      return { hasStopped, status, files: desk.files() };
    },
    expected: { hasStopped: true, status: 0, files: { note: "kept\n" } },
  },
  {
    name: "a resize",
    ways,
    async run(desk) {
      const script = 'trap "stty size; exit" WINCH; echo "at $(tty)."; while sleep 0.1; do :; done';
      const terminal = await typeInShell(desk, ["sh", "-c", script]);
      const [tty] = /\/dev.*\d/.exec(await terminal.readUntil("."));
      await desk.beside(["stty", "-F", tty, "cols", "123"]);
      return terminal.finish("");
    },
    expected: { screen: "\n0 123\nshell> " },
  },
  ...Object.entries({
    "with its input from a pipe": (typed) => `echo | ${typed}; echo next`,
    "with its output to a pipe": (typed) => `${typed} | cat; echo next`,
    "in a script's loop": (typed) => `bash -c 'while :; do "$@"; done' bash ${typed}`,
  }).map(([how, lineOf]) => ({
    name: `Ctrl-C ends a command ${how}`,
    ways,
    async run(desk) {
      const terminal = await typeInShell(desk, ["sh", "-c", "echo ready; exec sleep 100"], lineOf);
      await terminal.readUntil("ready");
      return terminal.finish("\x03");
    },
    expected: { status: 130 },
  })),
  {
    name: "the next command of a pipeline reads the terminal, as a pager does",
    ways,
    async run(desk) {
      const pager = `sh -c 'head -1; read key </dev/tty; echo "key $key"'`;
      const terminal = await typeInShell(desk, ["yes"], (typed) => `${typed} | ${pager}`);
      await terminal.readUntil("y\n");
      return terminal.finish("q\n");
    },
    expected: { screen: "q\nkey q\nshell> ", status: 0 },
  },
  ...Object.entries({
    "the command exits": (terminal) => terminal.finish("\n"),
    "the terminal closes": (terminal) => terminal.hangUp(),
  }).map(([how, end]) => ({
    name: `a daemon and another job of the shell's, when ${how}`,
    ways,
    async run(desk) {
      const { scene } = desk;
      const log = join(scene.folder, "job.log");
      const job = `${shellLine(["perl", fixture("bystander.pl"), log])} & disown; echo $! >job;`;
      const command = ["sh", "-c", '"$@"; read line', "sh", ...scene.shape("daemon")];
      const terminal = await typeInShell(desk, command, (typed) => `${job} ${typed}`);
      const daemon = await scene.grown();
      await until("the other job is listening", () => existsSync(log));
      scene.defer(() => signalIfRunning(Number(desk.files().job), "SIGKILL"));
      await end(terminal);
      const isFront = ({ cmd }) => cmd.includes("read line") && !cmd.startsWith("perl");
      await until(
        "the command has gone",
        async () => !(await processesNaming(scene.treeFolder)).some(isFront),
      );
      return { daemonLives: await isRunning(daemon), signals: readFileSync(log, "utf8") };
    },
    expected: { signals: "" },
    intended: { name: "the daemon is cleared", fields: { daemonLives: false } },
  })),
  {
    name: "no handshake is written to a terminal",
    ways,
    run: async (desk) => {
      const front = desk.front.filter((word) => word !== "--no-handshake");
      return (await typeInShell({ ...desk, front }, ["echo", "only this"])).finish("");
    },
    expected: { screen: "only this\nshell> " },
  },
  ...Object.entries({
    "into a pipe": (typed) => `${typed} | cat`,
    "with no terminal on any stream": (typed) => `true | ${typed} 2>&1 | cat`,
    "for a substitution": (typed) => `echo "$(${typed})"`,
  }).map(([how, lineOf]) => ({
    name: `no handshake is written by a command that was typed ${how}`,
    ways,
    run: async (desk) => {
      const front = desk.front.filter((word) => word !== "--no-handshake");
      return (await typeInShell({ ...desk, front }, ["echo", "only this"], lineOf)).finish("");
    },
    expected: { screen: "only this\nshell> " },
  })),
  {
    name: "a client that was typed at a prompt still gets the handshake on its pipes",
    ways,
    isWrapperOnly: true,
    run: async (desk) => {
      const front = desk.front.filter((word) => word !== "--no-handshake");
      const script = `const [program, ...args] = process.argv.slice(1);
        console.log(child_process.spawnSync(program, args).stdout.includes("wrapper_ready") ? "yes" : "no")`;
      const client = ["node", "-e", script.replace("\n", ""), "--", ...front, "true"];
      return (await typeInShell({ ...desk, front: [] }, client)).finish("");
    },
    intended: { name: "it gets one", fields: { screen: "yes\nshell> " } },
  },
];
