/** Run in the sandbox: the CPU time of one OpenClaw command, with our plugin and with a trivial one. */
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createGateway } from "../plugin/gateway.ts";
import { compare, report } from "./measure.ts";

const ROUNDS = 9;
const TICKS_PER_SECOND = 100;
const COMMAND = { name: "trivial", description: "Does nothing", hasSubcommands: true };
const TRIVIAL = {
  "package.json": JSON.stringify({
    name: "trivial",
    version: "1.0.0",
    type: "module",
    openclaw: { extensions: ["./index.js"] },
  }),
  "openclaw.plugin.json": JSON.stringify({
    ...{ id: "trivial", cliCommands: [COMMAND], configSchema: { type: "object" } },
    activation: { onStartup: true, onCommands: ["trivial"] },
  }),
  "index.js": `export const register = (api) => api.registerCli(
    ({ program }) => void program.command("trivial").command("ps").action(() => console.log("0 sessions")),
    { descriptors: [${JSON.stringify(COMMAND)}] });`,
};

/** In seconds: that of the children which this process has waited for, and of theirs. */
function childrensCpu() {
  const fields = readFileSync("/proc/self/stat", "utf8").split(") ")[1].split(" ");
  return (Number(fields[13]) + Number(fields[14])) / TICKS_PER_SECOND;
}

const [trivial, ours] = ["trivial", "ours"].map((name) =>
  createGateway({ home: join(tmpdir(), name), port: 18801 }),
);
const folder = join(tmpdir(), "trivial-plugin");
mkdirSync(folder);
for (const [name, text] of Object.entries(TRIVIAL)) writeFileSync(join(folder, name), text);
await trivial.cli("plugins", "install", folder, "--force", "--accept-capabilities");
await ours.install();
mkdirSync(join(ours.stateDir, "acpx"));

const peers = {
  "A trivial plugin's command": () => trivial.cli("trivial", "ps"),
  "`openclaw acpx-lifecycle ps`": () => ours.cli("acpx-lifecycle", "ps"),
};
const seconds = await compare(ROUNDS, peers, async (run) => {
  const before = childrensCpu();
  const { stdout } = await run();
  if (!stdout.includes("0 sessions")) throw new Error(`The command printed: ${stdout}`);
  return childrensCpu() - before;
});
report("CPU time", seconds, "s", Object.keys(peers)[0]);
