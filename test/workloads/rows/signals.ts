/** What a program's caller does to it, and gives it, beyond its three streams. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, readlinkSync } from "node:fs";
import { until } from "../../support/wait.ts";
import { isRunning } from "../../support/witness.ts";
import { UNDER_WRAPPER } from "../ways.ts";

const ways = [UNDER_WRAPPER];
const stateOf = (pid) => /\) (\w)/.exec(readFileSync(`/proc/${pid}/stat`, "utf8"))[1];

function launch({ front, options, scene }, command, more = {}) {
  const [program, ...args] = [...front, ...command];
  const child = spawn(program, args, { ...options, ...more });
  scene.defer(() => child.kill("SIGKILL"));
  let output = "";
  child.stdout.on("data", (text) => (output += text));
  const says = (pattern) => until(`it says ${pattern}`, () => pattern.exec(output)?.[0]);
  return { child, says, exited: once(child, "exit") };
}

/** Prints which signals it ignores, of those that a caller can be told to. */
const IGNORED = [
  "perl",
  "-e",
  'print join " ", grep { $SIG{$_} eq "IGNORE" } qw(HUP USR1 NUM40 PIPE)',
];

export const SIGNALS = [
  {
    name: "Python is told to reopen its log, to report, of a resize and of an alarm",
    ways,
    async run(desk) {
      const names = ["SIGUSR1", "SIGUSR2", "SIGWINCH", "SIGALRM"];
      const script = `import signal, sys
for name in sys.argv[1:]: signal.signal(signal.Signals[name], lambda n, _: print(signal.Signals(n).name))
print("ready"); sys.stdin.read()`;
      const { child, says, exited } = launch(desk, ["/usr/bin/python3", "-uc", script, ...names]);
      await says(/ready/);
      for (const name of names) await (child.kill(name), says(new RegExp(name)));
      child.stdin.end();
      return { output: await says(/.+/s), status: await exited };
    },
    expected: { status: [0, null] },
  },
  ...Object.entries({
    "under nohup": ['nohup "$@"; exit', "HUP"],
    "whose caller ignores signals": [`trap "" HUP USR1 40; "$@"; exit`, "HUP USR1 NUM40"],
  }).map(([how, [script, stdout]]) => ({
    name: `a command ${how} inherits that`,
    ways,
    run: async ({ beside, front }) => ({
      stdout: (await beside(["bash", "-c", script, "bash", ...front, ...IGNORED])).stdout,
    }),
    expected: { stdout },
  })),
  {
    name: "a command is stopped and continued by its caller",
    ways,
    async run(desk) {
      // Its group needs a parent outside it, or the kernel drops the signal.
      const caller = [
        "perl",
        "-e",
        "$| = 1; my $pid = fork or setpgrp, exec @ARGV; print qq(job $pid\n); wait",
      ];
      const command = [...caller, ...desk.front, "sh", "-c", "echo command $$; read line"];
      const { child, says, exited } = launch({ ...desk, front: [] }, command);
      const [job, pid] = [await says(/(?<=job )\d+/), await says(/(?<=command )\d+/)].map(Number);
      for (const signal of ["SIGTSTP", "SIGTTIN", "SIGTTOU"]) {
        process.kill(job, signal);
        await until(`${signal} has stopped both`, () => stateOf(job) + stateOf(pid) === "TT");
        process.kill(job, "SIGCONT");
        await until("both go on", () => stateOf(job) + stateOf(pid) === "SS");
      }
      child.stdin.end("\n");
      return { status: await exited };
    },
    expected: { status: [0, null] },
  },
  {
    name: "an editor kills its server's group",
    ways,
    async run(desk) {
      const command = ["sh", "-c", "sleep 100 & echo $$ $!.; wait"];
      const { child, says } = launch(desk, command, { detached: true });
      const pids = (await says(/.*(?=\.)/)).split(" ");
      await until("it is at rest", () => stateOf(child.pid) === "S");
      process.kill(-child.pid, "SIGKILL");
      const areGone = async () => !(await Promise.all(pids.map(isRunning))).includes(true);
      return { areGone: await until("the group is gone", areGone) };
    },
    expected: { areGone: true },
  },
  {
    name: "a shell is given further descriptors",
    ways,
    async run({ beside, front, files }) {
      const inner = ["sh", "-c", "cat <&3 >&9; ls /proc/$$/fd"];
      const script = 'echo given | "$@" 3<&0 9>note </dev/null';
      const { stdout } = await beside(["sh", "-c", script, "sh", ...front, ...inner]);
      return { stdout, files: files() };
    },
    expected: { files: { note: "given\n" } },
  },
  ...[
    { where: "a fourth descriptor", stdio: ["pipe", "pipe", "inherit", "ipc"] },
    { where: "its stdin", stdio: ["ipc", "pipe", "inherit"] },
  ].map(({ where, stdio }) => ({
    name: `Node talks to its parent over IPC, on ${where}`,
    ways,
    async run(desk) {
      const script = 'process.once("message", (text) => process.send(`${text} back`))';
      const { child, exited } = launch(desk, ["node", "-e", script], { stdio });
      child.send("there and");
      return { answer: (await once(child, "message"))[0], status: await exited };
    },
    expected: { answer: "there and back", status: [0, null] },
  })),
  {
    name: "an orphan that ends while the command runs on leaves no zombie",
    ways,
    async run(desk) {
      const { child, says, exited } = launch(desk, ["sh", "-c", "(true & echo $!.); read line"]);
      const orphan = await says(/\d+(?=\.)/);
      await until("it has been collected", () => !existsSync(`/proc/${orphan}`));
      child.stdin.end("\n");
      return { status: await exited };
    },
    expected: { status: [0, null] },
  },
  {
    name: "a command that leaves its folder frees it",
    ways,
    async run(desk) {
      const { child, says } = launch(desk, ["sh", "-c", "cd /; echo left; read line"]);
      await says(/left/);
      await until("its folder is free", () => readlinkSync(`/proc/${child.pid}/cwd`) === "/");
      return { name: readFileSync(`/proc/${child.pid}/comm`, "utf8").slice(0, 5) };
    },
    intended: { name: "top shows us by our name", fields: { name: "acpx-" } },
  },
];
