import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SupervisedStdioTransport } from "acpx-lifecycle/mcp";
import { installFromNpm } from "../programs/npm.ts";
import { CLI } from "../support/paths.ts";
import { withScene } from "../support/scene.ts";
import { until } from "../support/wait.ts";
import { treeOf } from "../support/witness.ts";
import {
  compare,
  median,
  printTable,
  report,
  show,
  sumOf,
  sumOverThreads,
  timed,
} from "./measure.ts";

const SERVERS = 20;
const IDLE_SECONDS = 20;

const mebibytes = (processes, field) =>
  processes.reduce(
    (sum, { pid }) => sum + sumOf(readFileSync(`/proc/${pid}/smaps_rollup`, "utf8"), field) / 1024,
    0,
  );

export function exec() {
  return withScene(async ({ folder }) => {
    const env = { ...process.env, XDG_STATE_HOME: folder, XDG_CACHE_HOME: join(folder, "cache") };
    const run = (args) =>
      timed(() => assert.equal(spawnSync(process.execPath, args, { env }).status, 0));
    const front = [CLI, "exec", "--"];
    const first = await run([...front, "true"]);
    const figures = await compare(200, { "node -e 0": ["-e", "0"], exec: [...front, "true"] }, run);
    report(
      "Start to exit, around true",
      { ...figures, "exec, the very first time": first },
      "ms",
      "node -e 0",
    );

    const pair = [0, 1].map(() => spawn(process.execPath, [...front, "cat"], { env }));
    await setTimeout(IDLE_SECONDS * 1000);
    const ours = (await treeOf(pair[0].pid)).filter(({ name }) => name !== "cat");
    const wakeUps = () =>
      ours.reduce(
        (sum, { pid }) => sum + sumOverThreads(pid, "status", /ctxt_switches:\s+(\d+)/g),
        0,
      );
    const before = wakeUps();
    await setTimeout(IDLE_SECONDS * 1000);
    printTable(
      ["An idle exec", "Figure"],
      [
        [
          `Private memory of its ${ours.length} processes`,
          show(mebibytes(ours, /^Private_\w+:\s+(\d+)/gm), "MiB"),
        ],
        [`Wake-ups in ${IDLE_SECONDS} s`, wakeUps() - before],
      ],
    );
    await Promise.all(pair.map((child) => (child.stdin.end(), once(child, "exit"))));
  });
}

export function idleServers() {
  return withScene(async (scene) => {
    const supervisor = await scene.supervisor();
    const command = join(await installFromNpm("workloads"), ".bin/mcp-server-filesystem");
    const parameters = {
      supervisor,
      command,
      args: [scene.folder],
      stderr: "ignore",
      idleTimeoutMs: 15_000,
    };
    const clients = Array.from(
      { length: SERVERS },
      () => new Client({ name: "bench", version: "1.0.0" }),
    );
    await Promise.all(
      clients.map((client) => client.connect(new SupervisedStdioTransport(parameters))),
    );
    async function timeCalls() {
      const times = [];
      for (const client of clients) {
        times.push(
          await timed(async () =>
            assert.ok(
              !(await client.callTool({ name: "list_allowed_directories", arguments: {} })).isError,
            ),
          ),
        );
      }
      return show(median(times), "ms");
    }
    const running = async () =>
      (await treeOf(process.pid)).filter(({ pid, name }) => pid !== process.pid && name !== "ps");
    const describe = (processes) =>
      `${processes.length} processes, ${show(mebibytes(processes, /^Pss:\s+(\d+)/gm), "MiB")}`;

    const [warm, before] = [await timeCalls(), describe(await running())];
    await until("they have been stopped", async () => (await running()).length === 0, 120_000);
    const after = describe(await running());
    printTable(
      [`With ${SERVERS} filesystem MCP servers`, "Figure"],
      [
        ["Before idleTimeoutMs", before],
        ["After it", after],
        ["A call to a running server", warm],
        ["The call that starts one again", await timeCalls()],
      ],
    );
    await Promise.all(clients.map((client) => client.close()));
  });
}
