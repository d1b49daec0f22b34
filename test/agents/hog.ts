/** A turn in which Claude starts a dev server, and then a test run that takes all the memory it can. */
import assert from "node:assert/strict";
import { shellLine } from "../support/shell.ts";

/** The hog takes up to 1.5 GiB, at the pace of a real program, and holds it. */
const HOG =
  'push @held, "x" x 2**21 . $_ and select undef, undef, undef, 0.002 for 1 .. 768; sleep 100';

export function hogTurn(serverCommand, portFile) {
  const server = `${shellLine(serverCommand)} >/dev/null 2>&1 &`;
  const wait = `until ${shellLine(["test", "-e", portFile])}; do sleep 0.1; done`;
  return [
    { shell: `${server} ${wait}` },
    { shell: shellLine(["perl", "-e", HOG]), input: { timeout: 600_000 } },
    { text: "The tests ran out of memory." },
  ];
}

/** Takes the reply to that turn, and all that the model was sent for the turn after it. */
export function assertToldOfHog(reply, conversation) {
  assert.match(reply, /The tests ran out of memory\.$/);
  // Claude reports 144 when the shell itself has died by SIGTERM.
  assert.match(
    String(conversation.match(/"type":"tool_result".*?}/g)),
    /Exit code (137|143|144)","is_error":true/,
  );
  assert.match(conversation, /A note from the host.*perl.*was stopped for using too much memory/);
}
