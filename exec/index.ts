/** A host with one tree, whose command has this process's stdio and place. */
import {
  assertOwnStateDir,
  createStateDir,
  intentOf,
  isCommandItself,
  LeaseHost,
  limitTime,
  parseInput,
  prepareHost,
  readHostSettings,
  sharedSettings,
  supervisorOptions,
} from "../leases/internal.ts";
import type { AcpxProcessLease, Ending, LeasedTree } from "../leases/internal.ts";
import type { SupervisorOptions, TreeRequest } from "../leases/internal.ts";
import { closeDescriptor, releaseStream } from "../platform/descriptors.ts";
import { currentFolder, releaseFolder } from "../platform/folder.ts";
import { foregroundGroup } from "../platform/terminal.ts";
import type { ExitStatus, Platform } from "../platform/types.ts";
import type { Beginning } from "./begin.ts";
import { Job } from "./job.ts";
import { Upkeep } from "./upkeep.ts";

export type Execution = Pick<TreeRequest, "key" | "command" | "limits"> & {
  timeoutMs?: number;
  /** One that is not given is that of the state directory's last host, if it has had one. */
  options: SupervisorOptions;
};

export type Outcome = {
  lease: AcpxProcessLease;
  ending: Ending;
  /** The command's, unless that was lost with its wrapper. */
  status?: ExitStatus;
  /** The processes that could not be stopped. */
  survivors: { pid: number; name: string }[];
};

/** Resolves once the whole tree is gone. Rejects with a `StartError` if the command cannot start. */
export async function execute(beginning: Beginning, execution: Execution): Promise<Outcome> {
  const { key, command, limits, timeoutMs, options } = execution;
  const { platform, stdio, env, standby } = beginning;
  const callerDied = watchCaller(platform);
  const ignoredSignals = platform.findIgnoredSignals?.();
  const { host, upkeep } = await openHost(platform, options);
  if (!upkeep.isUnchanged) standby?.dismiss();

  const tree = await host.open({
    ...{ key, command, limits, ignoredSignals, isInHostsGroup: true, shownCwd: currentFolder() },
    ...{ stdio, env, standby, isForCaller: true },
  });
  // The command may be an agent, which outlives a command of its own that passes a limit.
  tree.findOwn = (table) =>
    Promise.resolve((member) => isCommandItself(member, tree.lease.adapterPid, table));
  void callerDied.then(() => tree.stop(intentOf("closed", "the program that ran it has gone")));

  const job = new Job(platform, tree);
  try {
    job.follow(await tree.start());
    limitTime(tree, timeoutMs);
    release(beginning);
    const [outcome] = await Promise.all([outcomeOf(tree), upkeep.run(host, tree.lease)]);
    return outcome;
  } finally {
    await Promise.all([job.finish(), tree.ended.then(() => host.shutdown())]);
  }
}

function watchCaller(platform: Platform): Promise<unknown> {
  const { promise, resolve } = Promise.withResolvers<undefined>();
  if (platform.watchParent(undefined, () => resolve(undefined))) return promise;
  throw new Error("the program that ran this one is gone, so nothing was started");
}

/** A guest in its state directory: it leaves no settings there. */
async function openHost(
  platform: Platform,
  options: SupervisorOptions,
): Promise<{ host: LeaseHost; upkeep: Upkeep }> {
  assertOwnStateDir(options.stateDir);
  const state = await createStateDir(options.stateDir, options.onEvent);
  // The user's own program is no likelier to be killed than without us, and no cgroup is ours to divide.
  const fixed = { oomScoreAdj: platform.abilities.oomScore ? 0 : undefined, divideCgroup: false };
  const given = { ...readHostSettings(state, sharedSettings), ...options, ...fixed };
  const settings = parseInput(supervisorOptions, given, "options");
  const upkeep = new Upkeep(state, (await platform.realm()).boot);
  return { host: new LeaseHost(await prepareHost(state, settings, upkeep.verified)), upkeep };
}

/** The caller sees the command close a stream only if no copy is left here. Stderr is for our last line. */
function release({ stdio }: Beginning): void {
  [0, 1].forEach(releaseStream);
  for (const fd of stdio) if (typeof fd === "number") closeDescriptor(fd);
  // A terminal takes the folder of a job from its first process.
  if (foregroundGroup() === undefined) releaseFolder();
}

async function outcomeOf(tree: LeasedTree): Promise<Outcome> {
  await Promise.race([tree.wrapper?.exited, tree.ended]);
  const { survivors } = await tree.stop();
  const ending = await tree.ended;
  return { lease: tree.lease, ending, status: tree.wrapper?.reports.exited?.status, survivors };
}
