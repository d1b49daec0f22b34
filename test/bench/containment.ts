import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { killBoth, killHostAndWrapper } from "../support/host.ts";
import { ENDINGS, grow } from "../support/parent.ts";
import { WRAPPER } from "../support/paths.ts";
import { withScene } from "../support/scene.ts";
import { runPrompt, session, terminalPrompt } from "../support/sessions.ts";
import { adapterFor, SHAPES } from "../support/shapes.ts";
import { startWorkerHost } from "../support/worker-host.ts";
import { printTable } from "./measure.ts";
import { TINI } from "./wrapper.ts";

/** When to look for what is left. The last is later than any peer's own ladder of signals. */
const LOOKS_MS = [1500, 4000];

const close = ({ host, handle }) => host.call("closeSession", { handle });
const killHost = ({ host }) => host.kill();

/** The host's child is the wrapper, or under plain ACPX the adapter. */
const HOST_ENDINGS = [
  { name: "the session is closed", end: close },
  { name: "the host is killed", end: killHost },
  { name: "its child is killed", end: ({ rootPid }) => process.kill(rootPid, "SIGKILL") },
  {
    name: "both are killed, and nothing restarts",
    end: ({ host, rootPid }) => killHostAndWrapper(host, { rootPid }),
  },
  {
    name: "both and the watchdog are killed, and a new host starts",
    end: ({ host, rootPid, restart }) => killBoth(host, { rootPid }).then(restart),
  },
  {
    name: "its child is stopped, then the host is killed",
    end: ({ host, rootPid }) => (process.kill(rootPid, "SIGSTOP"), host.kill()),
  },
  { name: "a terminal started the tree, and the session is closed", end: close, inTerminal: true },
  { name: "a terminal started the tree, and the host is killed", end: killHost, inTerminal: true },
  {
    name: "the host's worker thread is terminated",
    end: (worker) => worker.terminate(),
    inWorker: true,
  },
];

const underParent = (front) => ({
  endings: ENDINGS,
  grow: (scene, row) => grow(scene, row, front, {}),
});

const underHost = (plain) => ({
  endings: HOST_ENDINGS,
  grow(scene, row, { inTerminal, inWorker }) {
    const options = {
      ...{ graceMs: 1000, terminal: true, permissionMode: "approve-all", ...(plain && { plain }) },
      agents: { mock: adapterFor(scene, row) },
    };
    const text = (inTerminal ? terminalPrompt : runPrompt)(scene.shape(row.shape));
    return (inWorker ? growInWorker : growInHost)(scene, options, text);
  },
});

const PEERS = {
  "Bare Node": underParent([]),
  tini: underParent(TINI),
  Wrapper: underParent([WRAPPER, "--"]),
  "Plain ACPX": underHost(true),
  Controller: underHost(false),
};

export async function containment() {
  const results = [];
  for (const row of SHAPES) {
    const cases = Object.values(PEERS).flatMap((peer) =>
      peer.endings.map((ending) => ({ peer, row, ending })),
    );
    console.error(`Trying ${row.name}`);
    const tried = await tryAll(cases);
    tried.forEach(failIfOursLeaked);
    results.push(...tried);
  }

  const cellsOf = (matches) =>
    Object.values(PEERS).map((peer) => {
      const tried = results.filter((result) => result.peer === peer && matches(result));
      const cleared = tried.filter((result) => result.isCleared);
      return tried.length > 0 ? `${cleared.length} of ${tried.length}` : "";
    });
  const rowsBy = (field, values) =>
    values.map((value) => [
      capitalize(value.name),
      ...cellsOf((result) => result[field] === value),
    ]);
  const total = ["**All**", ...cellsOf(() => true).map((cell) => `**${cell}**`)];
  printTable(["Tree", ...Object.keys(PEERS)], [...rowsBy("row", SHAPES), total]);
  printTable(["Ending", ...Object.keys(PEERS)], rowsBy("ending", [...ENDINGS, ...HOST_ENDINGS]));
}

function failIfOursLeaked({ peer, row, ending, isCleared }) {
  if (isCleared || (peer !== PEERS.Wrapper && peer !== PEERS.Controller)) return;
  console.error(`LEAK: ${row.name}, when ${ending.name}`);
  process.exitCode = 1;
}

/** Only two trees grow at a time, so that those that are ending are not starved. */
async function tryAll(cases) {
  const [queue, results] = [cases.values(), []];
  const growEach = async () => {
    for (const each of queue) {
      const grown = Promise.withResolvers();
      const result = isCleared(each, grown.resolve).then((isCleared) => ({ ...each, isCleared }));
      results.push(result);
      await Promise.race([grown.promise, result]);
    }
  };
  await Promise.all([growEach(), growEach()]);
  return Promise.all(results);
}

function isCleared({ peer, row, ending }, onGrown) {
  return withScene(async (scene) => {
    const tree = await peer.grow(scene, row, ending);
    onGrown();
    await ending.end(tree);
    const endedAt = performance.now();
    for (const lookMs of LOOKS_MS) {
      await setTimeout(Math.max(0, endedAt + lookMs - performance.now()));
      // A plain parent has the adapter's command in its own, and exits with its child.
      if ((await scene.survivors()).length === 0) return true;
    }
    return false;
  });
}

async function growInHost(scene, options, text) {
  const host = await scene.host(options);
  const handle = await host.call("ensureSession", session("key"));
  await host.call("say", handle, text);
  await scene.grown();
  const { pid, rootPid = pid } = options.plain
    ? JSON.parse(readFileSync(join(scene.stateDir, "sessions", "key.json"), "utf8"))
    : (await host.call("listLeases"))[0];
  const startUp = options.plain ? ["ensureSession", session("key")] : ["reapStartupOrphans"];
  return {
    host,
    handle,
    rootPid,
    restart: async () => (await scene.host(options)).call(...startUp),
  };
}

async function growInWorker(scene, options, text) {
  const worker = await startWorkerHost(scene.options(options), session("key"), text);
  await scene.grown();
  return worker;
}

function capitalize(text) {
  return text[0].toUpperCase() + text.slice(1);
}
