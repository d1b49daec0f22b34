import { spawn } from "node:child_process";
import { once } from "node:events";
import { stripVTControlCharacters } from "node:util";
import { shellLine } from "../support/shell.ts";
import { until } from "../support/wait.ts";

const PROMPT = "shell> ";

/** An interactive shell on a pty, into which the command has been typed, in a line made around it. */
export async function typeInShell({ front, options, scene }, command, lineOf = (typed) => typed) {
  const env = { ...options.env, TERM: "dumb", SHELL: "/bin/sh" };
  const shell = `PS1='${PROMPT}' exec bash --norc --noediting -i`;
  const pty = spawn("script", ["--quiet", "--command", shell, "/dev/null"], { ...options, env });
  const exited = once(pty, "exit");
  scene.defer(() => (pty.kill("SIGKILL"), exited));
  let unread = "";
  pty.stdout.setEncoding("utf8").on("data", (text) => (unread += text.replaceAll("\r", "")));

  /** Resolves to what the screen has gained, up to this text. Throws if the shell is back first. */
  async function readUntil(wanted, timeoutMs) {
    await until(
      `the terminal shows "${wanted}"`,
      () => [wanted, PROMPT].some((text) => unread.includes(text)),
      timeoutMs,
    ).catch((cause) =>
      Promise.reject(new Error(`The screen has:\n${stripVTControlCharacters(unread)}`, { cause })),
    );
    if (!unread.includes(wanted)) throw new Error(`The program ended too soon:\n${unread}`);
    const shown = unread.slice(0, unread.indexOf(wanted) + wanted.length);
    unread = unread.slice(shown.length);
    return stripVTControlCharacters(shown);
  }
  const type = (keys, ...wanted) => (pty.stdin.write(keys), readUntil(...wanted));

  await readUntil(PROMPT);
  // The echo of this line is all that may differ.
  await type(`${lineOf(shellLine([...front, ...command]))}\n`, "\n");
  return {
    readUntil,
    type,
    /** Types keys after which the shell has the terminal. */
    leave: (keys) => type(keys, PROMPT),
    hangUp: () => (pty.kill("SIGKILL"), exited),
    /** Types the keys that end the program. */
    async finish(keys) {
      const screen = await type(keys, PROMPT);
      return { screen, status: Number(/=(\d+)/.exec(await type("echo =$?\n", PROMPT))[1]) };
    },
  };
}
