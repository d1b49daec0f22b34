import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";

/** An agent asks its model for a title too. That request has no tools, or asks for JSON. */
const ASIDE = { text: "A title" };

/**
 * A model on loopback that answers from a script. An answer is `{ text }`, or `{ shell }` to have the
 * agent run that command with its own tool, which `input` adds to. `{ call }` calls any tool.
 * `afterMs` delays one. With none left the request is refused.
 */
export async function startModel({ protocol, shellCall }) {
  const script = [];
  const requests = [];
  let last, refusal;

  const server = createServer(async (request, response) => {
    if (!protocol.path.test(request.url.split("?")[0])) return response.writeHead(404).end();
    const body = await json(request).catch(() => undefined);
    // The agent was killed while it was asking.
    if (!body) return response.destroy();
    const isTurn = hasTools(body) && !body.text?.format;
    if (isTurn) requests.push(body);
    if (isTurn) last = request;
    const answer = isTurn ? (refusal ?? script.shift()) : ASIDE;
    if (!answer) return response.writeHead(400).end("The test has scripted no more answers.");
    if (answer.afterMs) await setTimeout(answer.afterMs, undefined, { ref: false });
    if (answer.status) return refuse(response, answer);

    response.writeHead(200, { "content-type": "text/event-stream" });
    const call = answer.shell ? shellCall(answer.shell, answer.input) : answer.call;
    for (const event of protocol.stream({ ...answer, call }, body)) {
      const name = event.type ? `event: ${event.type}\n` : "";
      response.write(`${name}data: ${JSON.stringify(event)}\n\n`);
    }
    response.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  return {
    url: `http://127.0.0.1:${server.address().port}`,
    /** The body of each turn's request, oldest first. */
    requests,
    /** Of the last one. */
    headers: () => last.headers,
    path: () => last.url,
    willAnswer: (...answers) => script.push(...answers),
    /** Refuses every request with `{ status, error }`, until it is called with nothing. */
    refuseWith: (given) => (refusal = given),
    /** All that the last request held of the conversation, as one text to search. */
    lastConversation: () => JSON.stringify(protocol.conversationOf(requests.at(-1))),
    close: () => server.close().closeAllConnections(),
  };
}

/** OpenAI's newer models are given theirs among the input. */
function hasTools({ tools, input = [] }) {
  return [tools, ...input.map((item) => item.tools)].some((list) => list?.length > 0);
}

function refuse(response, { status, error }) {
  response.writeHead(status, { "content-type": "application/json", "x-should-retry": "false" });
  response.end(JSON.stringify({ type: "error", error }));
}
