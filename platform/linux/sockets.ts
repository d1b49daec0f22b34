/** The sockets that a process listens on, and who is connected to them. */
import { readdirSync, readlinkSync } from "node:fs";
import { closeDescriptor } from "../descriptors.ts";
import { call } from "../koffi.ts";
import { createPacer } from "../pace.ts";
import { read } from "./proc.ts";

const TCP = { established: "01", listening: "0A" };
const UNIX_CONNECTED = "03";

const AF_UNIX = 1;
const AF_NETLINK = 16;
const SOCK_DGRAM_CLOEXEC = 0x80002;
const NETLINK_SOCK_DIAG = 4;
const SOCK_DIAG_BY_FAMILY = 20;
const NLM_F_REQUEST = 1;
const UDIAG_SHOW_PEER = 4;
const UNIX_DIAG_PEER = 2;
const ANY = 0xffffffff;

/** The inodes of the sockets that a process holds. */
export function socketsOf(pid: number): number[] {
  const descriptors = read(pid, "fd", (path) => readdirSync(path).join())?.split(",") ?? [];
  return descriptors.flatMap((fd) => {
    const inode = read(pid, `fd/${fd}`, readlinkSync)?.match(/^socket:\[(\d+)\]$/)?.[1];
    return inode === undefined ? [] : Number(inode);
  });
}

/** For each connection that a process has accepted, the inode of its far end, where that is known. */
export function clientsOf(pid: number): (number | undefined)[] {
  const own = new Set(socketsOf(pid));
  return [...tcpClients(pid, own), ...unixClients(pid, own)];
}

/** The table of sockets is slow to read, so the processes of one network namespace share it. */
export async function findPorts(pids: readonly number[]): Promise<Map<number, number[]>> {
  const pace = createPacer();
  const tables = new Map<string | undefined, ReturnType<typeof readTcp>>();
  const found = new Map<number, number[]>();
  for (const pid of pids) {
    const own = new Set(socketsOf(pid));
    const namespace = read(pid, "ns/net", readlinkSync);
    if (own.size === 0) continue;
    const listeners =
      tables.get(namespace) ?? readTcp(pid).filter(({ state }) => state === TCP.listening);
    tables.set(namespace, listeners);
    const ports = listeners.filter(({ inode }) => own.has(inode)).map(({ near }) => near);
    if (ports.length > 0)
      found.set(
        pid,
        [...new Set(ports)].sort((a, b) => a - b),
      );
    await pace();
  }
  return found;
}

export function isConnected(pid: number): boolean {
  const own = new Set(socketsOf(pid));
  return readTcp(pid).some(({ state, inode }) => state === TCP.established && own.has(inode));
}

function readTcp(pid: number): { near: number; far: number; state?: string; inode: number }[] {
  const portOf = (address = ""): number => Number.parseInt(address.slice(-4), 16);
  return [...readTable(pid, "tcp"), ...readTable(pid, "tcp6")].map((row) => ({
    near: portOf(row[1]),
    far: portOf(row[2]),
    state: row[3],
    inode: Number(row[9]),
  }));
}

function tcpClients(pid: number, own: Set<number>): (number | undefined)[] {
  const all = readTcp(pid);
  const held = all.filter(({ inode }) => own.has(inode));
  const ports = held.filter(({ state }) => state === TCP.listening).map(({ near }) => near);
  return held
    .filter(({ state, near }) => state === TCP.established && ports.includes(near))
    .map(({ near, far }) => all.find((other) => other.near === far && other.far === near)?.inode);
}

/** An accepted socket has its listener's path. Its peer is 0 once the client has gone. */
function unixClients(pid: number, own: Set<number>): (number | undefined)[] {
  return readTable(pid, "unix")
    .filter(([, , , , , state, inode, path]) => {
      return state === UNIX_CONNECTED && path !== undefined && own.has(Number(inode));
    })
    .map((row) => unixPeerOf(Number(row[6])))
    .filter((peer) => peer !== 0);
}

function readTable(pid: number, name: string): string[][] {
  const lines = read(pid, `net/${name}`)?.split("\n").slice(1, -1) ?? [];
  return lines.map((line) => line.trim().split(/ +/));
}

/** `/proc` does not say, so this asks as `ss` does. Every field is a 32-bit word, or two halves of one. */
function unixPeerOf(inode: number): number | undefined {
  const socket = call(
    "int socket(int, int, int)",
    AF_NETLINK,
    SOCK_DGRAM_CLOEXEC,
    NETLINK_SOCK_DIAG,
  );
  if (socket < 0) return undefined;
  const header = [40, SOCK_DIAG_BY_FAMILY | (NLM_F_REQUEST << 16), 0, 0];
  const request = Uint32Array.of(...header, AF_UNIX, ANY, inode, UDIAG_SHOW_PEER, ANY, ANY);
  const reply = new Uint32Array(64);
  if (call("long write(int, void *, size_t)", socket, request, request.byteLength) > 0) {
    call("long read(int, void *, size_t)", socket, reply, reply.byteLength);
  }
  closeDescriptor(socket);
  const [, kind = 0, , , , , , , attribute = 0, peer] = reply;
  if ((kind & 0xffff) !== SOCK_DIAG_BY_FAMILY) return undefined;
  return attribute >>> 16 === UNIX_DIAG_PEER ? peer : 0;
}
