/** What is running, found without any of the product's code. */
import { execa } from "execa";
import psList from "ps-list";

/** The processes with this text in their command. Zombies have no command. */
export async function processesNaming(text) {
  return (await psList()).filter(({ cmd }) => cmd?.includes(text));
}

/** A process and all that descends from it. A wrapper adopts its tree's orphans on Linux. */
export async function treeOf(rootPid) {
  const all = await psList();
  const below = (parent) => [
    parent,
    ...all.filter(({ ppid }) => ppid === parent.pid).flatMap(below),
  ];
  return all.filter(({ pid }) => pid === rootPid).flatMap(below);
}

export async function isRunning(pid) {
  const { stdout } = await execa("ps", ["-o", "stat=", "-p", String(pid)], { reject: false });
  return stdout.trim() !== "" && !stdout.trim().startsWith("Z");
}

/** A lock finds a process that forks too fast for `ps`, or has changed its command. */
export async function isLocked(file) {
  const script = 'open(my $f, ">>", $ARGV[0]) or die; exit(flock($f, 6) ? 0 : 9)';
  return (await execa("perl", ["-e", script, file], { reject: false })).exitCode !== 0;
}

/** For processes that the test itself started. */
export function signalIfRunning(pid, signal) {
  try {
    process.kill(pid, signal);
  } catch (error) {
    if (error.code !== "ESRCH") throw error;
  }
}
