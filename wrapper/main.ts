import { delay } from "../platform/clock.ts";
import { errorMessage } from "../platform/errors.ts";
import { exitWith } from "../platform/exit.ts";
import { loadPlatform } from "../platform/index.ts";
import { assertSupportedNode } from "../platform/node-version.ts";
import type { ExitStatus } from "../platform/types.ts";
import { sendHandshake, startAdapter } from "./adapter.ts";
import { HELP, parseArguments, USAGE } from "./arguments.ts";
import { listenForEndings } from "./endings.ts";
import { report, request } from "./host.ts";
import { fail, print, warn } from "./output.ts";
import { KILL_LIMIT_MS, type WrapperSettings } from "./protocol.ts";
import { releaseStdio } from "./stdio.ts";
import { tearDown } from "./teardown.ts";
import { Tree } from "./tree.ts";

/** Filled in by the build. */
declare const PACKAGE_VERSION: string;

const FAILED = { code: 125 };

async function supervise(settings: WrapperSettings): Promise<ExitStatus> {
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

function readSettings(): WrapperSettings {
  try {
    const asked = parseArguments(process.argv.slice(2));
    if (typeof asked === "object") return asked;
    print(`${asked === "help" ? HELP : PACKAGE_VERSION}\n`);
    process.exit(0);
  } catch (error) {
    fail(`${errorMessage(error)}\n${USAGE}`, 2);
  }
}

supervise(readSettings()).then(exitWith, (error: unknown) =>
  fail(errorMessage(error), FAILED.code),
);
