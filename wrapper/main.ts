import { delay } from "../platform/clock.ts";
import { errorMessage } from "../platform/errors.ts";
import { exitWith } from "../platform/exit.ts";
import { loadPlatform } from "../platform/index.ts";
import { assertSupportedNode } from "../platform/node-version.ts";
import type { ExitStatus } from "../platform/types.ts";
import { sendHandshake, startAdapter } from "./adapter.ts";
import { listenForEndings } from "./endings.ts";
import { report, request } from "./host.ts";
import { fail, warn } from "./output.ts";
import { KILL_LIMIT_MS } from "./protocol.ts";
import { readSettings } from "./settings.ts";
import { releaseStdio } from "./stdio.ts";
import { tearDown } from "./teardown.ts";
import { Tree } from "./tree.ts";

const FAILED = { code: 125 };

async function supervise(): Promise<ExitStatus> {
  const settings = await readSettings();
  assertSupportedNode();
  const platform = await loadPlatform();
  if (platform.fallbackReason) {
    const evenWithChannel = settings.handshake;
    warn(`using process groups only: ${platform.fallbackReason}`, { evenWithChannel });
  }
  const endings = listenForEndings(platform, settings);

  const container = await startAdapter(platform, settings.command);
  if (settings.handshake && !sendHandshake(container)) endings.end();
  releaseStdio(settings);

  const tree = new Tree(platform, container, settings.keep);
  await Promise.race([container.exited, endings.first]);
  if (request?.linger) await tree.linger(endings.first);
  endings.end();

  await tearDown(tree, await endings.first, settings.graceMs);
  // An adapter that is beyond reach never yields a status.
  const status = await Promise.race([container.exited, delay(KILL_LIMIT_MS).then(() => FAILED)]);
  report({ type: "done", survivors: tree.survivors });
  return status;
}

supervise().then(exitWith, (error: unknown) => fail(errorMessage(error), FAILED.code));
