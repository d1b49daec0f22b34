import { basename } from "node:path";
import type { Gap } from "../types.ts";
import type { LinuxCalls } from "./calls.ts";
import { readHidingMount } from "./hidden.ts";
import { readProcess, withDetails } from "./proc.ts";

const HIDDEN_PROC: Gap = {
  problem:
    "/proc is mounted with hidepid, which hides a user's own ssh-agent or gpg-agent. " +
    "A wrapper still stops them, but they cannot be found once it has been killed.",
  remedy:
    "Mount /proc with gid=GROUP and add the host's user to that group. Under systemd, set ProtectProc=default.",
};

const NO_MARK: Gap = {
  problem:
    "The limit on file locks, which marks a session's processes, cannot be set here. " +
    "Once its wrapper has been killed, a daemon that erased its environment cannot be found.",
  remedy:
    "Make the hard limit unlimited (ulimit -Hx, or LimitLOCKS=infinity under systemd). Under gVisor, use another runtime.",
};

const NO_INIT: Gap = {
  problem:
    "Pid 1 is a Node process and not an init, so the orphans that it adopts stay as zombies when they end.",
  remedy: "Start the container with an init: docker run --init, or tini as its entry point.",
};

export function findGaps(calls: LinuxCalls, hostPid = process.pid): Gap[] {
  return [
    ...(isProcHidden() ? [HIDDEN_PROC] : []),
    ...(calls.canSetMark() ? [] : [NO_MARK]),
    ...(hostPid === 1 || isFirstProcessNode() ? [NO_INIT] : []),
  ];
}

function isProcHidden(): boolean {
  const mount = readHidingMount();
  if (!mount) return false;
  const exemptGroup = Number(/,gid=(\d+)/.exec(mount)?.[1]);
  return !process.getgroups?.().includes(exemptGroup);
}

function isFirstProcessNode(): boolean {
  const first = readProcess(1);
  const { executable, argv } = (first && withDetails(first)?.details) ?? {};
  const program = executable ?? argv?.[0] ?? "";
  return program === process.execPath || /^node(js)?$/.test(basename(program));
}
