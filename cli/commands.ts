import { createRequire } from "node:module";
import { Command, CommanderError } from "commander";
import { doctor } from "./doctor.ts";
import { EXIT } from "./exit.ts";
import { ps } from "./ps.ts";
import { reap } from "./reap.ts";
import { run, type RunOptions } from "./run.ts";
import { stop } from "./stop.ts";

const { version } = createRequire(import.meta.url)("acpx-lifecycle/package.json") as {
  version: string;
};

const program = new Command("acpx-lifecycle")
  .description(
    "Run coding agents under leases, see whose processes are whose, and clear them safely.",
  )
  .version(version)
  .showHelpAfterError("Run it with --help for the usage.")
  .addHelpText(
    "after",
    "\nExit codes: 0 all is well, 1 failed, 2 usage, 3 needs attention, 130 interrupted.",
  )
  .exitOverride();

function command(name: string, description: string): Command {
  return program
    .command(name)
    .description(description)
    .option("--state-dir <dir>", "the state directory (default: the OpenClaw Gateway's)")
    .option("--json", "print JSON");
}

function exitWith<Args extends unknown[]>(
  action: (...args: Args) => Promise<number>,
): (...args: Args) => Promise<void> {
  return async (...args) => {
    process.exitCode = await action(...args);
  };
}

command("run", "open a session, run one turn, show its tree, and close it")
  .usage("[options] [--agent <name> | -- <adapter...>]")
  .argument("[adapter...]", "the command of an ACP agent (default: the bundled example)")
  .option("--agent <name>", "one of ACPX's built-in agents, such as claude or codex")
  .option("--session <key>", "open or resume this session (default: a new one)")
  .option("--prompt <text>", "what to say", "Hello!")
  .action(exitWith((adapter: string[], options: RunOptions) => run(adapter, options)));

command("ps", "show sessions, owners, leases and their live trees")
  .option("--all", "show closed sessions too")
  .action(exitWith(ps));

command("stop", "end the processes of sessions; their conversations can go on")
  .argument("<session-or-lease...>", "a session's key, or the start of a lease's id")
  .option("--reason <text>", "why, for the history and for the turn that fails")
  .option("--dry-run", "only say what would be done")
  .action(exitWith(stop));

command("reap", "stop the trees whose host is dead")
  .option("--dry-run", "only say what would be done")
  .action(exitWith(reap));

command("doctor", "find out what this machine can guarantee").action(exitWith(doctor));

export async function runCommand(): Promise<void> {
  try {
    await program.parseAsync();
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    process.exitCode = error.exitCode === 0 ? EXIT.ok : EXIT.usage;
  }
}
