/** ACPX prints every line that is not a message, raw, and reads as fast as an agent can write. */
import { setTimeout } from "node:timers/promises";

const NEWLINE = 0x0a;
/** No banner is this long. */
const MOST_BYTES_BEFORE_ANSWER = 4 * 1024 * 1024;
/** A longer line is left to ACPX, which has a limit of its own. */
const LONGEST_CHECKED_LINE = 64 * 1024 * 1024;
const NOISE_BYTES_PER_MS = 4096;
const OBJECT_LINE = /(?<=^|\n)[^\S\n]*\{[^\n]*/g;

/** The ACP messages among an agent's output. `onFlood` is called if it never stops to answer. */
export async function* keepMessages(
  output: AsyncIterable<Buffer>,
  onFlood: () => void,
): AsyncIterable<Buffer> {
  let hasAnswered = false;
  let bytesRead = 0;
  let held: Buffer[] = [];
  let lineBytes = 0;

  for await (let chunk of output) {
    bytesRead += chunk.length;
    if (!hasAnswered && bytesRead > MOST_BYTES_BEFORE_ANSWER) {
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
    const messages = (text.match(OBJECT_LINE) ?? []).flatMap((line) => parse(line) ?? []);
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

function parse(line: string): { line: string; isAnswer: boolean } | undefined {
  if (!/"(method|id)"/.test(line)) return undefined;
  try {
    const message = JSON.parse(line.trim()) as Record<string, unknown>;
    const isAnswer = "id" in message && ("result" in message || "error" in message);
    return isAnswer || typeof message.method === "string" ? { line, isAnswer } : undefined;
  } catch {
    return undefined;
  }
}

async function pauseFor(noiseBytes: number): Promise<void> {
  if (noiseBytes > NOISE_BYTES_PER_MS) await setTimeout(noiseBytes / NOISE_BYTES_PER_MS);
}
