import { closeSync } from "node:fs";
import type { Koffi } from "../koffi.ts";
import { readNumber, split, writeNumber, type DarwinCalls } from "./calls.ts";
import { CONSTANTS, STRUCTS } from "./layout.ts";

const { EV_ADD, EV_CLEAR, EV_EOF, NOTE_EXIT } = CONSTANTS;
const { size, fields } = STRUCTS.event;
const BATCH = 64;
const NO_WAIT = Buffer.alloc(STRUCTS.timeout.size);

/** `subject` is a pid or a descriptor. It has ended if it exited or was hung up. */
export type KernelEvent = { subject: number; hasEnded: boolean };

export type Kqueue = {
  /** False if the subject cannot be watched, as when it is gone. */
  watch(subject: number, filter: number, notes?: number): boolean;
  /** The events that are waiting. */
  take(): KernelEvent[];
  close(): void;
};

/** `onEvents` must take them. The queue keeps the event loop alive until it is closed. */
export type OpenKqueue = (onEvents: () => void) => Kqueue;

export function bindKqueue(koffi: Koffi, calls: DarwinCalls): OpenKqueue {
  return (onEvents) => {
    const fd = calls.kqueue();
    if (fd < 0) throw calls.failure("kqueue");
    const poll = koffi.node.poll(fd, { readable: true }, onEvents);
    return {
      watch(subject, filter, notes = 0) {
        const change = Buffer.alloc(size);
        writeNumber(change, fields.subject, subject);
        writeNumber(change, fields.filter, filter);
        writeNumber(change, fields.flags, EV_ADD | EV_CLEAR);
        writeNumber(change, fields.notes, notes);
        return calls.kevent(fd, change, 1, null, 0, NO_WAIT) === 0;
      },
      take() {
        const events = Buffer.alloc(BATCH * size);
        const count = Math.max(calls.kevent(fd, null, 0, events, BATCH, NO_WAIT), 0);
        const taken = split(events.subarray(0, count * size), STRUCTS.event).map(parseEvent);
        return count === BATCH ? [...taken, ...this.take()] : taken;
      },
      close() {
        poll.close();
        closeSync(fd);
      },
    };
  };
}

function parseEvent(event: Buffer): KernelEvent {
  const [flags, notes] = [readNumber(event, fields.flags), readNumber(event, fields.notes)];
  return {
    subject: readNumber(event, fields.subject),
    hasEnded: (flags & EV_EOF) !== 0 || (notes & NOTE_EXIT) !== 0,
  };
}
