import { randomUUID } from "node:crypto";
import { settlesWithin } from "../leases/internal.ts";
import type { Server } from "./server.ts";
import type { Message } from "./types.ts";

/** The SDK's own limit for a request. */
const ANSWER_LIMIT_MS = 60_000;
const INITIALIZED: Message = { jsonrpc: "2.0", method: "notifications/initialized" };

/** The requests that set a connection up, and so are said again to each new run of its server. They do no work. */
export class SetUp {
  readonly #requests = new Map<string, Message>();
  readonly #waiting = new Map<unknown, (answer: Message) => void>();

  /** A client that has subscribed to a resource is waiting to hear from the server. */
  get hasSubscription(): boolean {
    return [...this.#requests.values()].some(({ method }) => method === "resources/subscribe");
  }

  /** Takes the answer to any call. True if that call was one of ours, of which the client must not hear. */
  takeAnswer(answer: Message, call: Message): boolean {
    const { method = "", params } = call;
    const resource = `resource ${String(params?.uri)}`;
    this.#waiting.get(call.id)?.(answer);
    if (this.#waiting.delete(call.id)) return true;
    if (answer.error) return false;

    if (method === "initialize" || method === "logging/setLevel") this.#requests.set(method, call);
    if (method === "resources/subscribe") this.#requests.set(resource, call);
    if (method === "resources/unsubscribe") this.#requests.delete(resource);
    return false;
  }

  /** Rejects if the server dies, stays silent, or refuses to be initialized. */
  async repeatTo(server: Server): Promise<void> {
    for (const request of this.#requests.values()) {
      const { error } = await this.#ask(server, request);
      if (request.method !== "initialize") continue;
      if (error)
        throw new Error(
          `The server was started again, and refused to be initialized: ${error.message}`,
        );
      await server.write(INITIALIZED);
    }
  }

  async #ask(server: Server, request: Message): Promise<Message> {
    const id = randomUUID();
    const answered = new Promise<Message>((resolve) => this.#waiting.set(id, resolve));
    const answer = Promise.race([
      answered,
      server.gone.then((death) => Promise.reject(new Error(death))),
    ]);
    void server.write({ ...request, id });
    const hasAnswered = await settlesWithin(answer, ANSWER_LIMIT_MS);
    this.#waiting.delete(id);
    // If it is still owed, it must not be failed as one of the client's.
    server.traffic.calls.delete(id);
    if (hasAnswered) return answer;
    throw new Error(
      `The server was started again, and did not answer ${request.method} in a minute.`,
    );
  }
}
