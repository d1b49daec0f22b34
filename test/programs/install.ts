/** Installs all that the gate's suites need, side by side. Each suite installs its own if it must. */
import { packOnce } from "../package/pack.ts";
import { installFromConda } from "./conda.ts";
import { installFromDebian } from "./debian.ts";
import { installFromNpm } from "./npm.ts";
import { installOpenClaw } from "./openclaw.ts";

await Promise.all([
  installFromDebian("basics").then(() =>
    Promise.all([installFromDebian("workloads", "windows"), installOpenClaw()]),
  ),
  ...["agents", "workloads"].map(installFromNpm),
  installInTurn(["actionlint", "sshd", "windows-node", "zig"]),
  packOnce(),
]);

/** micromamba locks its package cache. */
async function installInTurn(names) {
  for (const name of names) await installFromConda(name);
}
