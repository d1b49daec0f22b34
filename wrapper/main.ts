import { delay } from "../platform/clock.ts";
import { errorMessage } from "../platform/errors.ts";
import { exitWith } from "../platform/exit.ts";
import { releaseFolder } from "../platform/folder.ts";
import { loadPlatform } from "../platform/index.ts";
import { assertSupportedNode } from "../platform/node-version.ts";
import { setOwnName } from "../platform/own-name.ts";
import { keepStderrPlain } from "../platform/stderr.ts";
import type { Container, ExitStatus } from "../platform/types.ts";
import { sendHandshake, startAdapter, tieToOwnLife } from "./adapter.ts";
import { Endings } from "./endings.ts";
import { forwardSignals, stopTogether } from "./forward.ts";
import { report, request, waitForStart } from "./host.ts";
import { fail, warn } from "./output.ts";
import { KILL_LIMIT_MS, REAP_FLAG, WRAPPER_NAME } from "./protocol.ts";
import { readSettings } from "./settings.ts";
import { releaseStdio } from "./stdio.ts";
import { tearDown } from "./teardown.ts";
import { findJob, wasTyped } from "./terminal.ts";
import { Tree } from "./tree.ts";

const FAILED = { code: 125 };

async function supervise(): Promise<ExitStatus> {
  keepStderrPlain();
  const settings = await readSettings();
  assertSupportedNode();
  setOwnName(WRAPPER_NAME);
  const platform = await loadPlatform();
  if (platform.fallbackReason) {
    const evenWithChannel = settings.handshake;
    warn(`using process groups only: ${platform.fallbackReason}`, { evenWithChannel });
  }
  const cgroup = waitForStart();
  const job = request ? undefined : findJob();
  const sendsHandshake = settings.handshake && (!!request || !wasTyped());
  const ignored = (request ? request.ignoredSignals : platform.findIgnoredSignals?.()) ?? [];
  const endings = new Endings();
  endings.watchSignals(ignored, job);
  endings.watchClient(platform, settings);

  const { onSpawned, untie } = tieToOwnLife(platform, !!job);
  const inTerminal = !!job || request?.hostSession !== undefined;
  const options = { inTerminal, ignoredSignals: ignored, cgroup, onSpawned };
  const started = Promise.withResolvers<Container>();
  forwardSignals(platform, started.promise, { ignored, job, endings });
  const container = await startAdapter(platform, settings.command, options);
  started.resolve(container);
  const stopFollowing = job ? job.follow(platform, container) : stopTogether(platform, container);
  if (sendsHandshake && !sendHandshake(container)) endings.hurry();
  // An IPC channel can be one of the three, and Node lets go of that in its next tick.
  process.nextTick(releaseStdio, settings);
  // A terminal takes the folder of a job from its first process.
  if (!job) releaseFolder();

  const tree = new Tree(platform, container, settings);
  await Promise.race([container.exited, endings.begun]);
  stopFollowing();
  if (request?.linger) await tree.linger(endings.begun);
  await tearDown(tree, endings, settings);
  untie();
  job?.giveBackTerminal();

  // An adapter that is beyond reach never yields a status.
  const status = await Promise.race([container.exited, delay(KILL_LIMIT_MS).then(() => FAILED)]);
  if (container.isEmpty()) report({ type: "empty" });
  if (request) await endings.hearSignals();
  tree.reportEnd();
  return status;
}

const [, , flag, script = ""] = process.argv;
if (flag === REAP_FLAG) process.getBuiltinModule("node:module").createRequire(script)(script);
else supervise().then(exitWith, (error: unknown) => fail(errorMessage(error), FAILED.code));
