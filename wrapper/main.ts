import { setTimeout } from "node:timers/promises";
import { errorMessage } from "../platform/errors.ts";
import { exitWith } from "../platform/exit.ts";
import { loadPlatform } from "../platform/index.ts";
import { assertSupportedNode } from "../platform/node-version.ts";
import type { ExitStatus } from "../platform/types.ts";
import { sendHandshake, startAdapter } from "./adapter.ts";
import { HELP, parseArguments, USAGE } from "./arguments.ts";
import { listenForEndings } from "./endings.ts";
import { print, warn } from "./output.ts";
import { KILL_LIMIT_MS, type WrapperSettings } from "./protocol.ts";
import { tearDown } from "./teardown.ts";

/** Filled in by the build. */
declare const PACKAGE_VERSION: string;

const FAILED: ExitStatus = { code: 125 };

async function supervise(settings: WrapperSettings): Promise<ExitStatus> {
  assertSupportedNode();
  const endings = listenForEndings();
  const platform = await loadPlatform();
  if (platform.fallbackReason) warn(`using process groups only: ${platform.fallbackReason}`);
  if (!platform.watchParent(settings.parentPid, endings.end)) {
    throw new Error("the parent process is gone, so nothing was started");
  }

  const container = await startAdapter(platform, settings.command);
  if (settings.handshake && !sendHandshake(container)) endings.end();
  void container.exited.then(endings.end);

  await tearDown(platform, container, await endings.first, settings);
  endings.release();
  // An adapter that is beyond reach never yields a status.
  return Promise.race([container.exited, setTimeout(KILL_LIMIT_MS, FAILED)]);
}

function readSettings(): WrapperSettings {
  try {
    const request = parseArguments(process.argv.slice(2));
    if (typeof request === "object") return request;
    print(`${request === "help" ? HELP : PACKAGE_VERSION}\n`);
    exitWith({ code: 0 });
  } catch (error) {
    warn(`${errorMessage(error)}\n${USAGE}`);
    exitWith({ code: 2 });
  }
}

supervise(readSettings()).then(exitWith, (error: unknown) => {
  warn(errorMessage(error));
  exitWith(FAILED);
});
