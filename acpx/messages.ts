/** ACPX prints every line that is not a message, raw, and reads as fast as an agent can write. */
import { Writable } from "node:stream";
import { setTimeout } from "node:timers/promises";

const NEWLINE = 0x0a;
/** No banner is this long. */
const BEFORE_ANSWER = { bytes: 4 * 1024 * 1024, messages: 1000 };
/** A longer line is left to ACPX, which has a limit of its own. */
const LONGEST_CHECKED_LINE = 64 * 1024 * 1024;
const NOISE_BYTES_PER_MS = 4096;
const MESSAGE_START = /\{\s*"(jsonrpc|id|method|params|result|error)"/g;
const MOST_STARTS = 8;
/** What an agent sends. A line of its log may quote what it was sent. */
const FOR_CLIENT = /^(session\/(update|request_permission)$|(fs|terminal|elicitation)\/)/;

/** An answer has no method, and a notification no id. */
export type Message = { id?: unknown; method?: string; params?: unknown; error?: unknown };
type Line = Message & { line: string };

/** An agent's input, which shows each message to a listener. ACPX writes one at a time. */
export function watchInput(input: Writable | null, onMessage: (sent: Message) => void): Writable {
  return new Writable({
    write(chunk: Buffer, _, done) {
      const message = parse(chunk.toString());
      if (message) onMessage(message);
      input?.write(chunk, done);
    },
  }).on("error", () => undefined);
}

/** The ACP messages that `accept` takes among an agent's output. `onFlood` is called if it never stops to answer. */
export async function* keepMessages(
  output: AsyncIterable<Buffer>,
  accept: (message: Message) => boolean,
  onFlood: () => unknown,
): AsyncIterable<Buffer> {
  let hasAnswered = false;
  let bytesRead = 0;
  let messagesRead = 0;
  let held: Buffer[] = [];
  let lineBytes = 0;

  for await (let chunk of output) {
    bytesRead += chunk.length;
    const isFlood = bytesRead > BEFORE_ANSWER.bytes || messagesRead > BEFORE_ANSWER.messages;
    if (isFlood && !hasAnswered) return void onFlood();
    if (lineBytes > LONGEST_CHECKED_LINE) {
      const rest = chunk.subarray(0, chunk.indexOf(NEWLINE) + 1 || undefined);
      yield Buffer.concat([...held.splice(0), rest]);
      if (rest.at(-1) !== NEWLINE) continue;
      [chunk, lineBytes] = [chunk.subarray(rest.length), 0];
    }
    const end = chunk.lastIndexOf(NEWLINE) + 1;
    if (end === 0) {
      held.push(chunk);
      lineBytes += chunk.length;
      continue;
    }

    const text = Buffer.concat([...held, chunk.subarray(0, end)]).toString();
    [held, lineBytes] = [[chunk.subarray(end)], chunk.length - end];
    const lines = text.includes("{") ? text.split("\n") : [];
    const messages = lines
      .flatMap((line) => parse(line) ?? findAfterNoise(line) ?? [])
      .filter(accept);
    messagesRead += messages.length;
    hasAnswered ||= messages.some(({ method }) => method === undefined);
    const kept = messages.map(({ line }) => `${line}\n`).join("");
    if (kept) yield Buffer.from(kept);
    await pauseFor(hasAnswered ? text.length - kept.length : text.length);
  }
}

/** An agent's stderr, at a pace that leaves the host time for its other sessions. */
export async function* slowly(output: AsyncIterable<Buffer>): AsyncIterable<Buffer> {
  for await (const chunk of output) {
    yield chunk;
    await pauseFor(chunk.length);
  }
}

/** Output with no newline, such as a progress message, shares its line with the next message. */
function findAfterNoise(line: string): Line | undefined {
  if (!line.includes('"jsonrpc"')) return undefined;
  for (const { index } of line.matchAll(MESSAGE_START).take(MOST_STARTS)) {
    const message = parse(line.slice(index));
    if (message) return !message.method || FOR_CLIENT.test(message.method) ? message : undefined;
  }
  return undefined;
}

function parse(line: string): Line | undefined {
  if (!/^\s*\{/.test(line) || !/"(method|id)"/.test(line)) return undefined;
  try {
    const message = JSON.parse(line.trim()) as Record<string, unknown>;
    const { id, method, params, error } = message;
    if ("id" in message && ("result" in message || "error" in message)) {
      return { line: addDetails(error) ? JSON.stringify(message) : line, id, error };
    }
    return typeof method === "string" ? { line, id, method, params } : undefined;
  } catch {
    return undefined;
  }
}

/** ACPX shows only an error's message, which for most failures is "Internal error". */
function addDetails(error: unknown): boolean {
  const { message, data } = Object(error) as { message?: unknown; data?: Record<string, unknown> };
  const details = [data?.details, data?.message, data].find((each) => typeof each === "string");
  if (typeof message !== "string" || !details || message.includes(details)) return false;
  return Reflect.set(error as object, "message", `${message}: ${details}`);
}

async function pauseFor(noiseBytes: number): Promise<void> {
  if (noiseBytes > NOISE_BYTES_PER_MS) await setTimeout(noiseBytes / NOISE_BYTES_PER_MS);
}
