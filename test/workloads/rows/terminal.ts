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
    todo: "Ctrl-C starts a teardown, and Python is killed a second later",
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
    todo: "the command has no controlling terminal, so /dev/tty does not open",
  },
];
