/** ACPX prints every line that is not a message, raw, and reads as fast as an agent can write. */
import { Writable } from "node:stream";
import { setTimeout } from "node:timers/promises";
import { z } from "zod";

const NEWLINE = 0x0a;
/** No banner is this long. */
const BEFORE_ANSWER = { bytes: 4 * 1024 * 1024, messages: 1000 };
/** A longer line is left to ACPX, which has a limit of its own. */
const LONGEST_CHECKED_LINE = 64 * 1024 * 1024;
const NOISE_BYTES_PER_MS = 4096;
const OBJECT_LINE = /(?<=^|\n)[^\S\n]*\{[^\n]*/g;
const ERROR_WITH_DETAILS = z.object({
  message: z.string(),
  data: z.object({ details: z.string() }),
});

type Message = { line: string; id?: unknown; isAnswer: boolean };

/** An agent's input, which adds the id of each request to `awaited`. ACPX writes a message at a time. */
export function noteRequests(input: Writable | null, awaited: Set<unknown>): Writable {
  return new Writable({
    write(chunk: Buffer, _, done) {
      const message = parse(chunk.toString());
      if (message && !message.isAnswer) awaited.add(message.id);
      input?.write(chunk, done);
    },
  }).on("error", () => undefined);
}

/** The ACP messages among an agent's output. `onFlood` is called if it never stops to answer. */
export async function* keepMessages(
  output: AsyncIterable<Buffer>,
  awaited: Set<unknown>,
  onFlood: () => void,
): AsyncIterable<Buffer> {
  let hasAnswered = false;
  let bytesRead = 0;
  let messagesRead = 0;
  let held: Buffer[] = [];
  let lineBytes = 0;

  for await (let chunk of output) {
    bytesRead += chunk.length;
    if (
      !hasAnswered &&
      (bytesRead > BEFORE_ANSWER.bytes || messagesRead > BEFORE_ANSWER.messages)
    ) {
      onFlood();
      return;
    }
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
    const messages = (text.match(OBJECT_LINE) ?? [])
      .flatMap((line) => parse(line) ?? [])
      .filter(({ id, isAnswer }) => !isAnswer || awaited.delete(id));
    messagesRead += messages.length;
    hasAnswered ||= messages.some(({ isAnswer }) => isAnswer);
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

function parse(line: string): Message | undefined {
  if (!/"(method|id)"/.test(line)) return undefined;
  try {
    const message = JSON.parse(line.trim()) as Record<string, unknown>;
    const isAnswer = "id" in message && ("result" in message || "error" in message);
    if (!isAnswer && typeof message.method !== "string") return undefined;
    return {
      line: "error" in message && addDetails(message.error) ? JSON.stringify(message) : line,
      isAnswer,
      id: message.id,
    };
  } catch {
    return undefined;
  }
}

/** ACPX shows only an error's message, which for most failures is "Internal error". */
function addDetails(error: unknown): boolean {
  const { data } = ERROR_WITH_DETAILS.safeParse(error);
  if (!data || data.message.includes(data.data.details)) return false;
  return Reflect.set(error as object, "message", `${data.message}: ${data.data.details}`);
}

async function pauseFor(noiseBytes: number): Promise<void> {
  if (noiseBytes > NOISE_BYTES_PER_MS) await setTimeout(noiseBytes / NOISE_BYTES_PER_MS);
}
