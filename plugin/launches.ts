/** Gets each agent ready to run on this Gateway. */
import { existsSync, readFileSync } from "node:fs";
import { basename, dirname, isAbsolute, join } from "node:path";
import type { McpServer } from "@agentclientprotocol/sdk";
import type { ControllerOptions, Launch } from "../controller/index.ts";
import { isOldWrapper } from "../controller/stored.ts";
import { Queue } from "../leases/internal.ts";
import type { Command } from "../platform/types.ts";
import type { Approvals } from "./approvals.ts";
import { isBridge } from "./bridges.ts";
import type { PluginConfig } from "./config.ts";
import { findWithheld, isListed } from "./credentials.ts";
import { openHandover, type Handover } from "./handover.ts";
import { chooseHome, clearHome } from "./home.ts";
import type { GatewayConfig } from "./host.ts";
import { HOMES, vendorOf, type Home } from "./vendors.ts";

const SCRIPT_PATH = /"(?:[^"\\\n]|\\["\\])+\.[cm]?js"/g;

type Gateway = {
  /** The Gateway's own. */
  stateDir: string;
  approvals: Pick<Approvals, "askerFor">;
  readOwnConfig(): Pick<PluginConfig, "rules"> & {
    options: Pick<ControllerOptions, "permissionMode">;
  };
  /** As it was at the start, and as it is now. */
  readConfigs(): GatewayConfig[];
  commandOf(agent: string): Command;
};

export class Launches {
  #handover: Promise<Handover> | undefined;
  /** Two agents may share a home. */
  readonly #homes = new Queue();
  /** The Gateway's homes, by their folders. */
  readonly #homeAt = new Map<string, Home>();
  #isStopped = false;
  readonly #gateway: Gateway;

  constructor(gateway: Gateway) {
    this.#gateway = gateway;
    for (const home of HOMES) this.#homeAt.set(join(gateway.stateDir, "acpx", home.gateways), home);
  }

  async prepare(launch: Launch): Promise<Launch> {
    const { stateDir, approvals } = this.#gateway;
    const { rules, options } = this.#gateway.readOwnConfig();
    const { home, needsOwnFiles, extraModel, isGatewayClient, isInOrder, refusesMcpServers } =
      vendorOf(launch.agent, launch.command);
    const env = { ...launch.env };
    for (const [name, value] of Object.entries(this.#withheld)) {
      const isNeeded = isGatewayClient && !isListed(name, rules.withholdEnv);
      // A session may have been given a value of its own.
      if (env[name] === value && !isNeeded) env[name] = undefined;
    }
    if (extraModel?.names.test(launch.model ?? "")) env[extraModel.variable] ??= launch.model;

    const script = launch.command[1] ?? "";
    const oldWrapper = isOldWrapper(script) ? script : undefined;
    if (home && !this.#isStopped) {
      const gateways = join(
        oldWrapper ? dirname(oldWrapper) : join(stateDir, "acpx"),
        home.gateways,
      );
      this.#homeAt.set(gateways, home);
      Object.assign(env, await this.#homes.run(() => chooseHome(home, gateways, launch)));
    }
    const command =
      oldWrapper && !isWhole(oldWrapper)
        ? this.#gateway.commandOf(launch.agent ?? basename(oldWrapper).replace(/-.*/, ""))
        : launch.command;
    const servers = refusesMcpServers ? [] : launch.mcpServers;
    const mcpServers = await Promise.all(servers.map((server) => this.#supply(server)));
    const lateOutputMs = launch.lateOutputMs ?? (isInOrder ? 0 : undefined);
    // Under deny-all it may create none anyway, and its client refuses it reads too.
    const fs = needsOwnFiles && options.permissionMode !== "deny-all" ? false : launch.fs;
    return {
      ...launch,
      fs,
      command,
      env,
      mcpServers,
      lateOutputMs,
      askPermission: approvals.askerFor(launch),
    };
  }

  /** No key stays on disk while the plugin is not running, so none is left once it is uninstalled. */
  async stop(): Promise<void> {
    this.#isStopped = true;
    await Promise.allSettled(
      [...this.#homeAt].map(([folder, home]) => this.#homes.run(() => clearHome(home, folder))),
    );
    await this.#handover?.then((handover) => handover.close()).catch(() => undefined);
  }

  get #withheld(): NodeJS.ProcessEnv {
    const { rules } = this.#gateway.readOwnConfig();
    const names = this.#gateway
      .readConfigs()
      .flatMap((config) => findWithheld(process.env, config, rules));
    return Object.fromEntries(names.map((name) => [name, process.env[name]]));
  }

  /** A bridge is a part of the Gateway. */
  async #supply(server: McpServer): Promise<McpServer> {
    if (!isBridge(server) || Object.keys(this.#withheld).length === 0) return server;
    const { nodeArguments, variable } = await (this.#handover ??= openHandover(
      () => this.#withheld,
    ));
    return { ...server, args: [...nodeArguments, ...server.args], env: [...server.env, variable] };
  }
}

/** The official plugin's wrapper runs an adapter in that plugin's package, which may have been removed. */
function isWhole(oldWrapper: string): boolean {
  if (!existsSync(oldWrapper)) return false;
  const paths = readFileSync(oldWrapper, "utf8").match(SCRIPT_PATH) ?? [];
  return paths
    .map((path) => path.slice(1, -1).replace(/\\(.)/g, "$1"))
    .filter(isAbsolute)
    .every(existsSync);
}
