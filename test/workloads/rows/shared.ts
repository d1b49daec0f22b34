/** Programs of which a user has just one, and their relatives that pile up. */
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { until } from "../../support/wait.ts";
import { isRunning, processesNaming, signalIfRunning } from "../../support/witness.ts";
import { UNDER_SUPERVISOR, UNDER_WRAPPER, WITHOUT_SHARING } from "../ways.ts";

const ways = [UNDER_WRAPPER, UNDER_SUPERVISOR];

/** Runs a script to its end. It leaves a daemon that has `$PWD` and a word in its command. */
function leaving(script, word) {
  return async ({ start, cwd, scene }) => {
    const find = async () => (await processesNaming(cwd)).filter(({ cmd }) => word.test(cmd));
    const program = await start(["sh", "-ec", `${script}; echo started; read line`]);
    program.stderr.resume();
    scene.defer(() => program.stdin.destroy());
    let output = "";
    program.stdout.on("data", (text) => (output += text));
    await until("the script has run", () => output.includes("started"));
    const [{ pid }] = await until("its daemon runs", async () => (await find()).length && find());
    scene.defer(() => signalIfRunning(pid, "SIGKILL"));
    program.stdin.end("\n");
    return { status: await program.exited, lives: await isRunning(pid) };
  };
}

const GPG_AGENT = leaving('gpg-connect-agent --homedir "$PWD" /bye', /^gpg-agent /);
const REPOSITORY = `git init -q "$PWD/repo"; cd repo; git config user.name a; git config user.email a@example.com`;
/** With two packs, the next commit starts a gc. */
const DUE_FOR_GC = `${REPOSITORY}
  for n in 1 2; do git commit -q --allow-empty -m $n; git repack -q; done
  git config gc.autoPackLimit 1`;

const SPARED = {
  "gpg-agent": GPG_AGENT,
  "git's credential cache": leaving(
    String.raw`printf 'protocol=https\nhost=example.com\nusername=a\npassword=b\n' |
      git credential-cache --socket "$PWD/cache/socket" store`,
    /credential-cache--daemon/,
  ),
  "the adb server": leaving('adb -L "localfilesystem:$PWD/adb" start-server', /fork-server/),
  watchman: leaving(
    'watchman --sockname="$PWD/socket" --logfile="$PWD/log" --pidfile="$PWD/pid" --no-save-state version',
    /^\S*watchman /,
  ),
};

const STOPPED = {
  "ssh-agent": leaving('ssh-agent -a "$PWD/agent"', /^ssh-agent /),
  "a git command in the foreground of a detached shell": leaving(
    `${REPOSITORY}; mkfifo in; setsid sh -c 'git -C "$PWD" cat-file --batch 0<>in >/dev/null; :' & :`,
    /^git -C/,
  ),
};

export const SHARED = [
  ...Object.entries(SPARED).map(([name, run]) => ({
    name: `${name} outlives the program that started it`,
    ways,
    run,
    expected: { status: 0, lives: true },
  })),
  ...Object.entries(STOPPED).map(([name, run]) => ({
    name: `${name} is left behind`,
    ways,
    run,
    expected: { status: 0 },
    intended: { name: "it is stopped", fields: { lives: false } },
  })),
  {
    name: "gpg-agent is left behind where nothing is to be shared",
    ways: [WITHOUT_SHARING],
    run: GPG_AGENT,
    expected: { status: 0 },
    intended: { name: "it is stopped", fields: { lives: false } },
  },
  {
    name: "git's detached gc goes on after the commit that started it",
    ways,
    async run({ run, cwd, write }) {
      // gc finds its helpers here. This one holds it up until the command has long gone.
      const wait = `until [ -e "${cwd}/go" ] || [ ! -d "${cwd}" ]; do sleep 0.05; done`;
      write("bin/git", `#!/bin/sh\n[ "$1" != repack ] || ${wait}\nexec /usr/bin/git "$@"\n`, 0o755);
      const commit = `GIT_EXEC_PATH="${cwd}/bin" git commit -q --allow-empty -m last`;
      const { status } = await run(["sh", "-ec", `${DUE_FOR_GC}; ${commit}`]);
      const pidFile = join(cwd, "repo/.git/gc.pid");
      const pid = await until(
        "gc has begun",
        () => existsSync(pidFile) && Number.parseInt(readFileSync(pidFile, "utf8")),
      );
      const lives = await isRunning(pid);
      write("go", "");
      await until("gc has ended", async () => !(await isRunning(pid)));
      return { status, lives, hasLog: existsSync(join(cwd, "repo/.git/gc.log")) };
    },
    expected: { status: 0, lives: true, hasLog: false },
  },
];
