/** Programs of which a user has just one, and their relatives that pile up. */
import { existsSync, mkdtempSync, readFileSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import { inPackage } from "../../support/paths.ts";
import { FULL_MATRIX } from "../../support/systems.ts";
import { until } from "../../support/wait.ts";
import { isRunning } from "../../support/witness.ts";
import { leaving } from "../leftovers.ts";
import { UNDER_SUPERVISOR, UNDER_WRAPPER, WITHOUT_SHARING } from "../ways.ts";

const ways = [UNDER_WRAPPER, UNDER_SUPERVISOR];

const GPG_AGENT = "mkdir -p ~/.gnupg; gpg-connect-agent /bye";
const SESSIONS = FULL_MATRIX ? 20 : 3;
const FRESH = "$(mktemp -d)";
const STORE = String.raw`printf 'protocol=https\nhost=example.com\nusername=a\npassword=b\n' |`;
const REPOSITORY = `git init -q "$PWD/repo"; cd repo; git config user.name a; git config user.email a@example.com`;
/** With two packs, the next commit starts a gc. */
const DUE_FOR_GC = `${REPOSITORY}
  for n in 1 2; do git commit -q --allow-empty -m $n; git repack -q; done
  git config gc.autoPackLimit 1`;

const SPARED = {
  "gpg-agent": [GPG_AGENT, "gpg-agent"],
  "gpg-agent, started by hand,": ["gpg-agent --daemon", "gpg-agent"],
  "gpg-agent, with a link to the user's home,": [
    `mkdir -m 700 ~/.gnupg; ln -s ~/.gnupg link; GNUPGHOME=$PWD/link/ gpg-connect-agent /bye`,
    "gpg-agent",
  ],
  "git's credential cache": [`${STORE} git credential-cache store`, "git"],
  "the adb server": ["adb start-server", "adb"],
  watchman: ["watchman --no-save-state version", "watchman"],
};

const STOPPED = {
  "gpg-agent with a GNUPGHOME of its own": [`export GNUPGHOME=${FRESH}; ${GPG_AGENT}`, "gpg-agent"],
  "gpg-agent with a HOME of its own": [`export HOME=${FRESH}; ${GPG_AGENT}`, "gpg-agent"],
  "gpg-agent that hides a GNUPGHOME of its own": [
    `GNUPGHOME=${FRESH} gpg-agent --daemon`,
    "gpg-agent",
  ],
  "a credential cache with a socket of its own": [
    `${STORE} git credential-cache --socket ${FRESH}/socket store`,
    "git",
  ],
  "a credential cache with a HOME of its own": [
    `${STORE} HOME=${FRESH} git credential-cache store`,
    "git",
  ],
  "an adb server on a port of its own": ["adb -P 5099 start-server", "adb"],
  "an adb server with a socket of its own": [
    'adb -L "localfilesystem:$PWD/adb" start-server',
    "adb",
  ],
  "watchman with a socket of its own": [
    'watchman --sockname "$PWD/socket" --logfile="$PWD/log" --pidfile="$PWD/pid" --no-save-state version',
    "watchman",
  ],
  "ssh-agent": ['ssh-agent -a "$PWD/agent"', "ssh-agent"],
  "a git command in the foreground of a detached shell": [
    `${REPOSITORY}; mkfifo in; setsid sh -c 'git -C "$PWD" cat-file --batch 0<>in >/dev/null; :' & :`,
    "git",
  ],
};

const freshGnupgHome = ({ cwd }) => ({ GNUPGHOME: mkdtempSync(join(cwd, "g")) });
/** A hidden folder in the account's home counts as the user's own. A TMPDIR like this does not. */
const otherHomeAndTmpdir = ({ cwd }) => ({
  HOME: mkdtempSync(join(userInfo().homedir, ".other-")),
  TMPDIR: cwd,
});

/** These depend on which other copies are running, so no other row runs beside them. */
export const SHARED_IN_TURN = [
  ...Object.entries(SPARED).map(([name, [script, program]]) => ({
    name: `${name} outlives the program that started it`,
    ways,
    run: leaving(script, program),
    expected: { status: 0, lives: 1 },
  })),
  ...Object.entries(STOPPED).map(([name, [script, program]]) => ({
    name: `${name} is left behind`,
    ways,
    run: leaving(script, program),
    expected: { status: 0, lives: 1 },
    intended: { name: "it is stopped", fields: { lives: 0 } },
  })),
  ...[
    { way: UNDER_SUPERVISOR, name: "all are stopped", lives: 0 },
    { way: UNDER_WRAPPER, name: "only the first stays", lives: 1 },
  ].map(({ way, name, lives }) => ({
    name: `${SESSIONS} sessions are each given a fresh GNUPGHOME`,
    ways: [way],
    run: leaving(GPG_AGENT, "gpg-agent", { sessions: SESSIONS, variables: freshGnupgHome }),
    expected: { lives: SESSIONS },
    intended: { name, fields: { lives } },
  })),
  {
    name: "the user's gpg-agent starts beside an older one, in a session that is given a TMPDIR",
    ways: [UNDER_WRAPPER],
    run: leaving(GPG_AGENT, "gpg-agent", { sessions: 2, variables: otherHomeAndTmpdir }),
    expected: { lives: 2 },
  },
  {
    name: "three sessions each start an adb server on the user's port, in a network of their own",
    ways,
    run: leaving(`unshare -rn perl ${inPackage("test/support/init.pl")} adb start-server`, "adb", {
      sessions: 3,
    }),
    expected: { lives: 3 },
    intended: { name: "only the first stays", fields: { lives: 1 } },
  },
  {
    name: "gpg-agent is left behind where nothing is to be shared",
    ways: [WITHOUT_SHARING],
    run: leaving(GPG_AGENT, "gpg-agent"),
    expected: { status: 0 },
    intended: { name: "it is stopped", fields: { lives: 0 } },
  },
];

export const SHARED = [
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
