import { spawn } from "node:child_process";
import { once } from "node:events";
import { fixture } from "./paths.ts";
import { processesNaming } from "./witness.ts";

/** A controller in another process. `call` runs one of its methods, or `say` or `events`. */
export async function startHost(options, { env = {}, detached = false, prefix = [] } = {}) {
  const [program, ...args] = [...prefix, process.execPath, "--expose-gc", fixture("host.mjs")];
  const child = spawn(program, args, {
    stdio: ["ignore", "inherit", "inherit", "ipc"],
    env: { ...process.env, ...env, HOST_OPTIONS: JSON.stringify(options) },
    detached,
  });
  const exited = once(child, "exit");
  const died = exited.then(() => Promise.reject(new Error("the host died")));
  died.catch(() => {});
  await Promise.race([once(child, "message"), died]);

  const pending = new Map();
  let nextId = 0;
  child.on("message", ({ id, result, error }) => {
    if (error === undefined) pending.get(id).resolve(result);
    else pending.get(id).reject(new Error(error));
    pending.delete(id);
  });
  child.on("exit", () => pending.forEach(({ reject }) => reject(new Error("the host died"))));

  return {
    pid: child.pid,
    call(method, ...args) {
      const [id, answer] = [nextId++, Promise.withResolvers()];
      pending.set(id, answer);
      child.send(
        { id, method, args },
        (error) => error && answer.reject(new Error("the host died")),
      );
      return answer.promise;
    },
    async kill() {
      child.kill("SIGKILL");
      await exited;
    },
  };
}

/** A supervisor in another process, with one tree. */
export async function superviseElsewhere(scene, options, env = {}) {
  const settings = { stateDir: scene.stateDir, graceMs: 200, ...options };
  const child = spawn(process.execPath, [fixture("supervising-host.mjs")], {
    stdio: ["pipe", "pipe", "inherit"],
    env: { ...process.env, ...env, HOST_OPTIONS: JSON.stringify(settings) },
  });
  const exited = once(child, "exit");
  const kill = () => (child.kill("SIGKILL"), exited);
  scene.defer(kill);
  const lease = JSON.parse(await once(child.stdout, "data"));
  return { lease, host: { pid: child.pid, kill, stop: () => child.stdin.write("stop") } };
}

/** Kills a host and its wrapper so that neither can act on the other's death. The watchdog can. */
export async function killHostAndWrapper(host, { rootPid }) {
  for (const pid of [host.pid, rootPid]) process.kill(pid, "SIGSTOP");
  process.kill(rootPid, "SIGKILL");
  await host.kill();
}

/** The same, with the watchdog too, so that the tree is left for the next reap. */
export async function killBoth(host, lease) {
  process.kill(host.pid, "SIGSTOP");
  for (const { pid } of await watchdogsOf(host.pid)) process.kill(pid, "SIGKILL");
  await killHostAndWrapper(host, lease);
}

export async function watchdogsOf(hostPid) {
  return (await processesNaming("acpx-watchdog")).filter(({ ppid }) => ppid === hostPid);
}
