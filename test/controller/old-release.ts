import { fork } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, mkdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { execa } from "execa";
import { fixture } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { until } from "../support/wait.ts";
import { processesNaming } from "../support/witness.ts";
import { write } from "./state-files.ts";

export const KEY = "agent:codex:acp:old";
export const OLD_ID = "0b6f1c52-7d1e-4c0a-9a43-5f2d8e7b1a90";
export const OLD_LEASE = "old-lease";

export const flagsOf = (id = OLD_ID, leaseId = OLD_LEASE) => [
  ...["--openclaw-acpx-lease-id", leaseId],
  ...["--openclaw-gateway-instance-id", id],
];
export const variablesOf = (id = OLD_ID) => [
  `OPENCLAW_ACPX_LEASE_ID=${OLD_LEASE}`,
  `OPENCLAW_GATEWAY_INSTANCE_ID=${id}`,
];

/** A Gateway's state directory as an older release left it. */
export function createOldRelease(t, name?) {
  const scene = createScene(t, name);
  const stateDir = join(scene.folder, "acpx");
  const recordPath = join(stateDir, "sessions", `${encodeURIComponent(KEY)}.json`);
  const databasePath = join(scene.folder, "state", "openclaw.sqlite");
  const agent = scene.agent("--ignore-eof");

  function installWrapper(folder) {
    write(join(folder, "agent.json"), JSON.stringify(agent));
    copyFileSync(fixture("old-wrapper.mjs"), join(folder, "codex-acp-wrapper.mjs"));
    return join(folder, "codex-acp-wrapper.mjs");
  }
  const wrapperPath = installWrapper(stateDir);
  const quoted = `"${process.execPath}" "${wrapperPath}"`;
  const leaseOf = (fields) => ({
    ...{ leaseId: OLD_LEASE, gatewayInstanceId: OLD_ID, sessionKey: KEY, state: "open" },
    ...{ wrapperRoot: stateDir, wrapperPath, rootPid: 0, commandHash: "quoted", startedAt: 1 },
    ...fields,
  });

  const old = {
    ...{ scene, stateDir, recordPath, databasePath, wrapperPath, agent, installWrapper },
    options: { stateDir, graceMs: 200, agents: { codex: scene.agent("--configured") } },
    commands: {
      A: quoted,
      B: ["env", ...variablesOf(), quoted, ...flagsOf()].join(" "),
      C: [process.execPath, wrapperPath, ...flagsOf()].join(" "),
    },
    readRecord: () => JSON.parse(readFileSync(recordPath, "utf8")),

    /** The instance id and the lease, where that generation kept them. */
    writeState(generation, lease = {}) {
      if (generation === "B") {
        write(join(scene.folder, "gateway-instance-id"), `${OLD_ID}\n`);
        const file = { version: 1, leases: [leaseOf(lease)] };
        write(join(stateDir, "process-leases.json"), JSON.stringify(file));
      } else if (generation === "C") {
        createDatabase(databasePath, [
          ["other", "gateway-instance", "current", '{"instanceId":"another-plugin"}'],
          ["acpx", "process-leases", "damaged", "{"],
          ["acpx", "gateway-instance", "current", JSON.stringify({ instanceId: OLD_ID })],
          [
            "acpx",
            "process-leases",
            OLD_LEASE,
            JSON.stringify({ version: 1, lease: leaseOf(lease) }),
          ],
        ]);
      }
    },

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
      // Those releases stored the command line alone.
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

function createDatabase(path, rows) {
  mkdirSync(dirname(path), { recursive: true });
  const database = new DatabaseSync(path);
  database.exec(`PRAGMA journal_mode = WAL;
    CREATE TABLE plugin_state_entries (plugin_id, namespace, entry_key, value_json)`);
  const insert = database.prepare("INSERT INTO plugin_state_entries VALUES (?, ?, ?, ?)");
  for (const row of rows) insert.run(...row);
  database.close();
}
