/** Reads a record's ends. ACPX writes the conversation in the middle, and the short fields around it. */
import { closeSync, constants, fstatSync, openSync, readSync } from "node:fs";

const END_BYTES = 256 * 1024;

// Inside a string every quote is escaped, so these match only keys.
const CONVERSATION = /,\s*"(title|messages)":/g;
const AFTER_CONVERSATION = /"(updated_at|acpx)":/g;
const MESSAGE = /\{\s*"(User|Agent)":/g;

/** A record's fields, with a placeholder for each message that begins near its start. */
export function skimRecord(path: string): object {
  const { head, tail } = readEnds(path);
  return {
    ...parseAtFirst(head, CONVERSATION, (index) => `${head.slice(0, index)}}`),
    ...parseAtFirst(tail, AFTER_CONVERSATION, (index) => `{${tail.slice(index)}`),
    messages: head.match(MESSAGE) ?? ["too long to begin in it"],
  };
}

/** Only at a key of the record itself, and not of something in it, does the cut give valid JSON. */
function parseAtFirst(text: string, key: RegExp, cut: (index: number) => string): object {
  for (const { index } of text.matchAll(key)) {
    try {
      return JSON.parse(cut(index)) as object;
    } catch {
      continue;
    }
  }
  return {};
}

function readEnds(path: string): { head: string; tail: string } {
  // A named pipe must not block the host.
  const fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  const buffer = Buffer.alloc(END_BYTES);
  const readAt = (position: number): string =>
    buffer.toString("utf8", 0, readSync(fd, buffer, 0, END_BYTES, position));
  try {
    return { head: readAt(0), tail: readAt(fstatSync(fd).size - END_BYTES) };
  } finally {
    closeSync(fd);
  }
}
