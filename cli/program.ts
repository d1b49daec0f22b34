import { createRequire } from "node:module";
import { Command, CommanderError } from "commander";
import { addCommand, addCommands, exitWith } from "./commands.ts";
import { EXIT } from "./exit.ts";
import type { RunOptions } from "./run.ts";

const { version } = createRequire(import.meta.url)("acpx-lifecycle/package.json") as {
  version: string;
};

const program = new Command("acpx-lifecycle")
  .description("Run coding agents, see whose processes are whose, and stop them safely.")
  .version(version)
  .showHelpAfterError("Run it with --help for the usage.")
  .exitOverride();

addCommand(program, "run", "open a session, run one turn, show its processes, and close it")
  .usage("[options] [--agent <name> | -- <adapter...>]")
  .argument("[adapter...]", "the command of an ACP agent (default: the bundled example)")
  .option("--agent <name>", "one of ACPX's built-in agents, such as claude or codex")
  .option("--session <key>", "open or resume this session (default: a new one)")
  .option("--prompt <text>", "what to say", "Hello!")
  // Only this command needs ACPX, which is slow to load.
  .action((adapter: string[], options: RunOptions) =>
    exitWith(import("./run.ts").then(({ run }) => run(adapter, options))),
  );

// This only lists the command. `main.ts` starts it, without loading this file.
program
  .command("exec")
  .description("run any command under a lease, and leave nothing of it behind");

addCommands(program, { command: program.name() });

export async function runProgram(): Promise<void> {
  try {
    await program.parseAsync();
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    process.exitCode = error.exitCode === 0 ? EXIT.ok : EXIT.usage;
  }
}
