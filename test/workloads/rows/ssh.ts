import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { execa } from "execa";
import { prefixOf } from "../../programs/conda.ts";
import { shellLine } from "../../support/shell.ts";
import { until } from "../../support/wait.ts";
import { trackLeftovers } from "../leftovers.ts";
import { UNDER_SUPERVISOR, UNDER_WRAPPER } from "../ways.ts";

const ways = [UNDER_WRAPPER, UNDER_SUPERVISOR];
const asFlags = (options) => Object.entries(options).map(([name, value]) => `-o${name}=${value}`);

async function freePort() {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/** Starts an sshd on the sandbox's loopback. Resolves to the command of a client that shares. */
async function startSshd({ scene, beside, options: { env } }, { persists = true } = {}) {
  const [key, port] = [join(scene.folder, "key"), await freePort()];
  await execa("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", key]);
  const settings = asFlags({
    ListenAddress: `127.0.0.1:${port}`,
    HostKey: key,
    AuthorizedKeysFile: `${key}.pub`,
    StrictModes: "no",
    PidFile: "none",
    // It has its place of installation built in, which the sandbox has moved.
    SshdSessionPath: join(prefixOf("sshd"), "libexec/sshd-session"),
    SshdAuthPath: join(prefixOf("sshd"), "libexec/sshd-auth"),
  });
  const sshd = spawn(join(prefixOf("sshd"), "bin/sshd"), ["-De", "-f/dev/null", ...settings]);
  let log = "";
  sshd.stderr.on("data", (text) => (log += text));
  scene.defer(() => sshd.kill());
  await until("sshd listens", () => {
    if (sshd.exitCode !== null) throw new Error(`sshd exited: ${log}`);
    return log.includes("Server listening");
  });

  const options = asFlags({
    Port: port,
    IdentityFile: key,
    BatchMode: "yes",
    StrictHostKeyChecking: "no",
    UserKnownHostsFile: "/dev/null",
    LogLevel: "ERROR",
  });
  const config = join(env.HOME, ".ssh/config");
  mkdirSync(join(env.HOME, ".ssh/more"), { recursive: true });
  writeFileSync(config, `Include ${env.HOME}/.ssh/more/*\n`);
  const sharing = ["ControlMaster auto", `ControlPath "${scene.folder}/shared-%p"`];
  if (persists) sharing.push("ControlPersist 120");
  writeFileSync(join(env.HOME, ".ssh/more/sharing"), sharing.join("\n"));
  const ssh = (...args) => ["ssh", "-F", config, ...options, "127.0.0.1", ...args];
  scene.defer(() => beside(ssh("-O", "exit")));
  return { ssh, logins: () => log.split("Accepted publickey").length - 1 };
}

/** Each connects through a session's `ssh -fN`, and resolves to a check that it still gets an answer. */
const USES = {
  async "the user's own ssh is using its connection"({ scene, options }, ssh) {
    const [program, ...args] = ssh("cat");
    const client = spawn(program, args, options);
    scene.defer(() => client.kill());
    return echoes(client.stdin, client.stdout);
  },
  async "the user is connected through its tunnel"({ scene }, _, port) {
    const client = connect(port, "127.0.0.1");
    scene.defer(() => client.destroy());
    return echoes(client, client);
  },
};

async function echoes(input, output) {
  input.on("error", () => {});
  const closed = once(output, "close").then(
    () => false,
    () => false,
  );
  const answers = () => {
    input.write("hello");
    return Promise.race([once(output, "data").then(() => true), closed]);
  };
  await answers();
  return answers;
}

/** Starts `ssh -fN` with a tunnel to an echo server, then runs `more` in the same session. */
async function openTunnel(desk, more = () => "") {
  const { ssh } = await startSshd(desk, { persists: false });
  const echo = createServer((socket) => socket.on("error", () => {}).pipe(socket));
  await once(echo.listen(0, "127.0.0.1"), "listening");
  desk.scene.defer(() => echo.close());
  const port = await freePort();
  const tunnel = ssh(
    "-fN",
    "-oExitOnForwardFailure=yes",
    `-L${port}:127.0.0.1:${echo.address().port}`,
  );
  const { begin, running } = trackLeftovers(desk);
  const finish = await begin(`${shellLine(tunnel)} >/dev/null 2>&1\n${more(ssh, port)}`);
  return { ssh, port, finish, running };
}

export const SSH = [
  {
    name: "ssh runs a command through the connection that the user shares",
    ways,
    async run(desk) {
      const { ssh, logins } = await startSshd(desk);
      await desk.beside(ssh("true"));
      const seen = await desk.run(ssh("tr a-z A-Z; echo warning >&2; exit 7"), "hello\n");
      const isShared = !(await desk.beside(ssh("-O", "check"))).failed;
      return { ...seen, isShared, logins: logins() };
    },
    expected: { stdout: "HELLO\n", stderr: "warning\n", status: 7, isShared: true, logins: 1 },
  },
  {
    name: "ssh opens the connection that the user then shares",
    ways,
    async run(desk) {
      const { ssh, logins } = await startSshd(desk);
      const { stdout, status } = await desk.run(ssh("echo first"));
      const next = (await desk.beside(ssh("echo second"))).stdout;
      return { stdout, status, next, logins: logins() };
    },
    expected: { stdout: "first\n", status: 0, next: "second", logins: 1 },
  },
  ...Object.entries(USES).map(([name, use]) => ({
    name: `ssh -fN goes on while ${name}`,
    ways,
    async run(desk) {
      const { ssh, port, finish } = await openTunnel(desk);
      const answers = await use(desk, ssh, port);
      await finish();
      return { answers: await answers() };
    },
    expected: { answers: true },
  })),
  {
    name: "ssh -fN is left behind, and only the session uses its connection and its tunnel",
    ways,
    async run(desk) {
      const useBoth = (ssh, port) => `exec 5<>/dev/tcp/127.0.0.1/${port}; echo >&5; read line <&5
        exec 6< <(${shellLine(ssh("echo; sleep 100"))} </dev/null 2>/dev/null); read line <&6
        sleep 100 >/dev/null 2>&1 &`;
      const { finish, running } = await openTunnel(desk, useBoth);
      await finish();
      return { lives: running("ssh").length > 0 };
    },
    expected: { lives: true },
    intended: { name: "it is stopped", fields: { lives: false } },
  },
];

export const SSH_IN_TURN = [
  {
    name: "three sessions each keep an ssh connection on a socket of their own",
    ways,
    async run(desk) {
      const { ssh } = await startSshd(desk);
      const { begin, running } = trackLeftovers(desk);
      for (const name of ["a", "b", "c"]) {
        await (
          await begin(`${shellLine(ssh("-S", join(desk.cwd, name), "true"))} </dev/null`)
        )();
      }
      return { left: running("ssh").length > 1 ? "several" : "one at most" };
    },
    expected: { left: "several" },
    intended: { name: "they do not pile up", fields: { left: "one at most" } },
  },
];
