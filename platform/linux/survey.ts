import { statSync } from "node:fs";
import { isAbsolute } from "node:path";
import type { LiveProcess, Survey } from "../types.ts";
import { everyPid, read, readProcess, withDetails } from "./proc.ts";
import { clientsOf, isConnected, socketsOf } from "./sockets.ts";

export const survey: Survey = {
  describe,
  isConnected,
  findNamed(name) {
    const ownerOf = (pid: number): string | undefined =>
      read(pid, "status")?.match(/^Uid:\s(\d+)/m)?.[1];
    return everyPid()
      .filter((pid) => readProcess(pid)?.name === name && ownerOf(pid) === ownerOf(process.pid))
      .flatMap((pid) => describe(pid) ?? []);
  },
  seesSame({ pid }, place) {
    const isSame = (file: string): boolean => idOf(pid, file) === idOf("self", file);
    if (!isAbsolute(place)) return isSame("net/unix");
    return read(pid, "mountinfo") === read("self", "mountinfo") || isSame(`root${place}`);
  },
  hasClientBeyond({ pid }, insiders) {
    const clients = clientsOf(pid);
    if (clients.length === 0) return false;
    const inside = new Set(insiders.flatMap((insider) => socketsOf(insider.pid)));
    return clients.some((client) => client === undefined || !inside.has(client));
  },
};

function describe(pid: number): LiveProcess | undefined {
  const found = readProcess(pid);
  return found && withDetails(found);
}

function idOf(pid: number | "self", file: string): string | undefined {
  try {
    const { dev, ino } = statSync(`/proc/${pid}/${file}`);
    return `${dev} ${ino}`;
  } catch {
    return undefined;
  }
}
