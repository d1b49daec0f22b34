import { fork } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { fixture } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { until } from "../support/wait.ts";
import { processesNaming } from "../support/witness.ts";
import { write } from "./state-files.ts";

export const KEY = "agent:codex:acp:old";
const OLD_ID = "0b6f1c52-7d1e-4c0a-9a43-5f2d8e7b1a90";
const OLD_LEASE = "old-lease";

export const flagsOf = (id = OLD_ID, leaseId = OLD_LEASE) => [
  ...["--openclaw-acpx-lease-id", leaseId],
  ...["--openclaw-gateway-instance-id", id],
];
export const variablesOf = (id = OLD_ID) => [
  `OPENCLAW_ACPX_LEASE_ID=${OLD_LEASE}`,
  `OPENCLAW_GATEWAY_INSTANCE_ID=${id}`,
];

/** A Gateway's state directory as OpenClaw's official plugin leaves it. */
export function createPlainState(t, name?) {
  const scene = createScene(t, name);
  const stateDir = join(scene.folder, "acpx");
  const recordPath = join(stateDir, "sessions", `${encodeURIComponent(KEY)}.json`);
  const agent = scene.agent("--ignore-eof");

  function installWrapper(folder) {
    write(join(folder, "agent.json"), JSON.stringify(agent));
    copyFileSync(fixture("old-wrapper.mjs"), join(folder, "codex-acp-wrapper.mjs"));
    return join(folder, "codex-acp-wrapper.mjs");
  }
  const wrapperPath = installWrapper(stateDir);
  const quoted = `"${process.execPath}" "${wrapperPath}"`;

  const old = {
    ...{ scene, stateDir, recordPath, wrapperPath, agent, installWrapper },
    options: { stateDir, graceMs: 200, agents: { codex: scene.agent("--configured") } },
    commands: {
      A: quoted,
      B: ["env", ...variablesOf(), quoted, ...flagsOf()].join(" "),
      C: [process.execPath, wrapperPath, ...flagsOf()].join(" "),
    },
    readRecord: () => JSON.parse(readFileSync(recordPath, "utf8")),

    writeRecord(pid, command, startedAt = Date.now()) {
      const record = { schema: "acpx.session.v1", acpx_record_id: KEY, agent_command: command };
      const started = new Date(startedAt).toISOString();
      write(recordPath, JSON.stringify({ ...record, pid, agent_started_at: started }));
    },

    /** Holds a conversation through plain ACPX. `crash` leaves its processes behind. */
    async run(command) {
      const args = [stateDir, scene.folder, KEY, command];
      const host = fork(fixture("old-host.mjs"), args, { detached: true, execArgv: [] });
      const exited = once(host, "exit");
      const crash = () => (host.kill("SIGKILL"), exited);
      scene.defer(crash);
      const failed = exited.then(() => Promise.reject(new Error("the old host died")));
      const [handle] = await Promise.race([once(host, "message"), failed]);
      // Some of its versions store the command line alone.
      write(recordPath, JSON.stringify({ ...old.readRecord(), agent_argv: undefined }));
      return { handle, crash, rootPid: old.readRecord().pid };
    },

    /** Starts a process whose parent is gone, and waits for the one agent that it is or starts. */
    async orphan(...command) {
      const agents = async () => (await processesNaming(agent.join(" "))).length;
      const before = await agents();
      const script = '"$@" >/dev/null 2>&1 & echo $!';
      const { stdout } = await execa("sh", ["-c", script, "sh", ...command], { detached: true });
      await until("its agent runs", async () => (await agents()) > before);
      return Number(stdout);
    },
  };
  return old;
}
