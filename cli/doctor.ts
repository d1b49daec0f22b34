import { existsSync } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { execaNode } from "execa";
import { describeEnforcement, type Containment } from "../leases/internal.ts";
import { findGaps, findLimits, findRunning } from "../operator/index.ts";
import { escapeControls } from "../platform/escape.ts";
import { EXIT } from "./exit.ts";
import { paint, print, printJson } from "./print.ts";
import { findState, type Caller, type CommonOptions } from "./state-dir.ts";

type Check = { ok: boolean; finding: string; remedy?: string };

const SELF_TEST_HOST = fileURLToPath(new URL("self-test-host.js", import.meta.url));
const SELF_TEST_LIMIT_MS = 60_000;
const CLEARING_LIMIT_MS = 5000;
const ENDINGS = {
  close: "the session is closed",
  host: "the host dies",
  wrapper: "the wrapper is killed",
};
const ESCAPE_REMEDIES: Record<Containment["backEnd"], string> = {
  linux:
    'Check that the state directory allows programs to run, and that "ulimit -Hx" is unlimited.',
  darwin:
    "macOS can lose a daemon that leaves its parent at once. To be sure of those, run the Gateway in a Linux container.",
  windows: "Check that no security software keeps programs out of Job objects.",
  portable: "Process groups cannot hold it. Run the Gateway on Linux, or in a container.",
};

export async function doctor(options: CommonOptions, caller: Caller): Promise<number> {
  // Beside the real state where possible, since a mount can forbid writing or running.
  const { stateDir } = findState(options, caller);
  const parent = existsSync(stateDir) ? stateDir : tmpdir();
  const scratch = await mkdtemp(join(parent, "doctor-")).catch((cause: unknown) => {
    throw new Error(
      `Cannot write to ${parent}. Run this as the Gateway's user, on a disk with space.`,
      { cause },
    );
  });

  const checks: Check[] = [];
  try {
    for (const [ending, description] of Object.entries(ENDINGS)) {
      const { containment, survivors } = await selfTest(scratch, ending);
      if (checks.length === 0) checks.push(checkBinary(containment), checkBackEnd(containment));
      checks.push(checkEnding(description, survivors, containment));
    }
  } finally {
    await rm(scratch, { recursive: true, force: true, maxRetries: 5 });
  }
  checks.push(await checkLimits(stateDir));
  for (const { problem, remedy } of await findGaps(stateDir)) {
    checks.push({ ok: false, finding: problem, remedy });
  }

  const ok = checks.every((check) => check.ok);
  if (options.json) printJson({ ok, checks });
  else print(...checks.flatMap(drawCheck));
  return ok ? EXIT.ok : EXIT.attention;
}

async function selfTest(
  stateDir: string,
  ending: string,
): Promise<{ containment: Containment; survivors: number[] }> {
  const host = await execaNode(SELF_TEST_HOST, [stateDir, ending], {
    reject: false,
    timeout: SELF_TEST_LIMIT_MS,
  });
  if (host.failed)
    throw new Error(`No session could be run here:\n${host.stderr || host.shortMessage}`);
  const { containment, pids, children } = JSON.parse(host.stdout) as {
    containment: Containment;
    pids: number[];
    children: number[];
  };

  // The host's watchdog writes in the state directory until it has ended too.
  const deadline = performance.now() + CLEARING_LIMIT_MS;
  let running = await findRunning([...pids, ...children]);
  while (running.length > 0 && performance.now() < deadline) {
    await setTimeout(50);
    running = await findRunning(running);
  }
  return { containment, survivors: pids.filter((pid) => running.includes(pid)) };
}

function checkBinary({ whyNoBinary }: Containment): Check {
  if (whyNoBinary === undefined)
    return { ok: true, finding: "The wrapper runs as its own binary." };
  const finding = `The wrapper runs on this Node, because ${whyNoBinary}.`;
  return {
    ok: false,
    finding,
    remedy: "It works, but obeys NODE_OPTIONS. For a binary, build the package on this platform.",
  };
}

function checkBackEnd({ backEnd, fallbackReason }: Containment): Check {
  const finding = `Processes are tracked by the ${backEnd} back end`;
  if (fallbackReason === undefined) return { ok: true, finding: `${finding}.` };
  const remedy =
    "Install with optional dependencies. On Linux, mount /proc and use kernel 5.3 or later. " +
    "On macOS, keep the package out of any bundle, and update it after updating macOS.";
  return { ok: false, finding: `${finding}, because ${fallbackReason}.`, remedy };
}

/** Sampling is weaker than the kernel, but lets no process escape, so it is no gap. */
export async function checkLimits(stateDir: string): Promise<Check> {
  const { hostPid, trial, ...limits } = await findLimits(stateDir);
  const host = hostPid === undefined ? "a host started from here" : `the host (pid ${hostPid})`;
  const evidence =
    trial === "passed"
      ? " A trial scope worked."
      : " This was not tried, but the host may divide its cgroup.";
  const finding = `For ${host}, ${describeEnforcement(limits)}.${limits.enforcedBy === "cgroup" ? evidence : ""}`;
  return { ok: true, finding, remedy: limits.remedy };
}

function checkEnding(ending: string, survivors: number[], { backEnd }: Containment): Check {
  const daemon = "A daemon that ignores SIGTERM and erased its environment";
  if (survivors.length === 0) return { ok: true, finding: `${daemon} is stopped when ${ending}.` };
  const remedy = ESCAPE_REMEDIES[backEnd];
  const finding = `${daemon} escapes when ${ending}. It (pid ${survivors.join(", ")}) ends by itself in a minute.`;
  return { ok: false, finding, remedy };
}

function drawCheck({ ok, finding, remedy }: Check): string[] {
  const label = ok ? paint("green", "ok ") : paint("yellow", "gap");
  return [
    `${label}  ${escapeControls(finding)}`,
    ...(remedy ? [`     ${escapeControls(remedy)}`] : []),
  ];
}
