// A host that is driven over a socket in its folder: host.mjs FOLDER. It ends with the guest.
import { existsSync, mkdirSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { createLifecycleController } from "acpx-lifecycle";
import { createSupervisor } from "acpx-lifecycle/leases";
import { say } from "../../fixtures/say.mjs";

const [folder] = process.argv.slice(2);
const [stateDir, tree, socketPath] = ["state", "tree", "socket"].map((name) => join(folder, name));
mkdirSync(tree, { recursive: true });
rmSync(socketPath, { force: true });

const [events, problems] = [[], []];
const agent = [process.execPath, join(import.meta.dirname, "../../fixtures/agent.mjs"), tree];
process.env.FIXTURE_SECONDS = "900";
const { claudeEnv, ...options } = JSON.parse(readFileSync(join(folder, "options.json"), "utf8"));
const claude = claudeEnv && (await (await import("./claude.mjs")).prepareClaude(claudeEnv));
const controller = await createLifecycleController({
  stateDir,
  cwd: folder,
  agents: {
    claude: claude?.command ?? ["claude"],
    mock: [...agent, "--log-eof"],
    stubborn: [...agent, "--log-eof", "--ignore-eof"],
  },
  terminal: true,
  permissionMode: "approve-all",
  startupTimeoutMs: 300_000,
  onEvent: (event) => (event.type === "problem" ? problems : events).push(event),
  ...options,
});
await controller.reapStartupOrphans();

const handles = new Map();
const methods = {
  ...controller,
  ...claude?.model,
  about: () => ({ pid: process.pid, limits: controller.containment.limits }),
  problems: () => problems.splice(0),
  stops: () => events.filter(({ type }) => type === "command-stopped"),
  async say(sessionKey, text, agent = "mock") {
    if (!handles.has(sessionKey)) {
      const handle = await controller.ensureSession({ sessionKey, agent, mode: "persistent" });
      handles.set(sessionKey, handle);
    }
    return say(controller.runtime, handles.get(sessionKey), text);
  },
  close: (sessionKey) => controller.closeSession({ handle: handles.get(sessionKey) }),
  configure: ({ maxMemoryBytes, maxProcesses }) =>
    controller.configure({ maxMemoryBytes, maxProcesses }),
  /** The median time that a command takes to start, with each of these options. */
  async timeStarts(choices, rounds) {
    const supervisors = await Promise.all(
      choices.map((options) => createSupervisor({ stateDir, ...options })),
    );
    const times = choices.map(() => []);
    for (let round = 0; round < rounds; round++) {
      for (const [index, supervisor] of supervisors.entries()) {
        const start = performance.now();
        const { ended } = await supervisor.spawn("true");
        times[index].push(performance.now() - start);
        await ended;
      }
    }
    await Promise.all(supervisors.map((supervisor) => supervisor.shutdown()));
    return times.map((each) => Math.round(each.sort((a, b) => a - b)[rounds >> 1]));
  },
};

// With the file "slow", it is still busy with other things when its agents have ended.
process.on("SIGTERM", async () => {
  while (existsSync(join(folder, "slow")) && (await controller.listLeases()).some((l) => !l.ending))
    await new Promise((resolve) => setTimeout(resolve, 200));
  await controller.shutdown();
  process.exit();
});

createServer({ allowHalfOpen: true }, (socket) => {
  let request = "";
  socket.on("data", (chunk) => (request += chunk));
  socket.on("end", async () => {
    const { method, args } = JSON.parse(request);
    try {
      socket.end(JSON.stringify({ result: await methods[method](...args) }));
    } catch (error) {
      socket.end(JSON.stringify({ error: error.message }));
    }
  });
}).listen(socketPath);
