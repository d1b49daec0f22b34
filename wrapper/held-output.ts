/** The host's ends of the command's output, which the wrapper holds too in case the host dies. */
import type { Socket } from "node:net";
import { stateOf } from "../platform/descriptors.ts";
import { leaveSink } from "../platform/sink.ts";
import { isHostGone, request } from "./host.ts";
import { KEEP_VARIABLE } from "./protocol.ts";

/** A tree that ends at once is gone before a reader would have been loaded. */
const READER_DELAY_MS = 20;

const held = request?.heldOutput ?? [];
let readers: Socket[] = [];
let readerDelay: NodeJS.Timeout | undefined;
let hostIsGone = false;

/** With the host gone, what the tree writes is thrown away, so that no write holds up a save. */
export function discardOutput(): void {
  if (hostIsGone) return;
  hostIsGone = true;
  readerDelay = setTimeout(() => {
    const { Socket } = process.getBuiltinModule("node:net");
    readers = held.map((fd) => new Socket({ fd, allowHalfOpen: true }));
    for (const reader of readers) reader.on("error", () => undefined).resume();
  }, READER_DELAY_MS);
}

/** The same for the daemons that are kept, for as long as they live. A live host does it itself. */
export function leaveOutputToSink(): void {
  // The command can see the host's death, and exit, before the wrapper has heard of it.
  hostIsGone ||= isHostGone();
  if (!hostIsGone) return;
  for (const fd of held) if (stateOf(fd).hasWriter) leaveSink(fd, { [KEEP_VARIABLE]: "1" });
  // A sink needs its stream to block, and Node's reader needs it not to.
  clearTimeout(readerDelay);
  for (const reader of readers) reader.destroy();
}
