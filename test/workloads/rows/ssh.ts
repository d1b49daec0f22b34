import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import { join } from "node:path";
import { execa } from "execa";
import { prefixOf } from "../../programs/conda.ts";
import { until } from "../../support/wait.ts";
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
async function startSshd({ scene, beside }) {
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
    ControlMaster: "auto",
    ControlPath: join(scene.folder, "shared"),
    ControlPersist: 120,
  });
  const ssh = (...args) => ["ssh", "-F/dev/null", ...options, "127.0.0.1", ...args];
  scene.defer(() => beside(ssh("-O", "exit")));
  return { ssh, logins: () => log.split("Accepted publickey").length - 1 };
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
];
