/** Sets a session's model and its level of thinking. What cannot be honoured is always said. */
import { z } from "zod";
import type { AcpRuntimeHandle, ControlledRuntime } from "../controller/index.ts";
import { isSameLevel, nearestLevel, readModel } from "./models.ts";
import type { Vendor } from "./vendors.ts";

const THINKING_KEYS = ["thinking", "effort", "reasoning_effort", "thought_level"];
const CHOICE = z.object({ value: z.string() });
const OPTIONS = z
  .array(
    z.object({
      id: z.string(),
      category: z.string().nullish(),
      options: z.array(z.union([CHOICE, z.object({ options: z.array(CHOICE) })])).default([]),
    }),
  )
  .catch([]);

type SetOption = ControlledRuntime["setConfigOption"];
type Request = Parameters<SetOption>[0];
type Answer = Awaited<ReturnType<SetOption>>;

export type ChoiceServices = {
  runtime: ControlledRuntime;
  vendorOf(handle: AcpRuntimeHandle): Partial<Vendor>;
  /** For a choice that was not honoured as it was given. */
  warn(sessionKey: string, message: string): void;
};

export class ModelSetter {
  readonly #services: ChoiceServices;

  constructor(services: ChoiceServices) {
    this.#services = services;
  }

  /** Core sets both of them in this way, before a turn and for `/acp model` and `/acp set`. */
  async set(request: Request): Promise<Answer> {
    const key = request.key.trim().toLowerCase();
    if (key === "model") return this.#setModel(request);
    if (THINKING_KEYS.includes(key)) return (await this.setThinking(request)).answer;
    return this.#services.runtime.setConfigOption(request);
  }

  async setThinking(request: Omit<Request, "key">): Promise<{ answer: Answer; level: string }> {
    const { handle, value } = request;
    const { options } = await this.#read(handle);
    const option = options.find(
      ({ id, category }) => category === "thought_level" || THINKING_KEYS.includes(id),
    );
    if (!option) {
      const message = `Thinking "${value}" was not set: this agent has no levels of thinking for its model.`;
      this.#services.warn(handle.sessionKey, message);
      // Core shows this to whoever asked, but lets a turn go on.
      throw Object.assign(new Error(message), { code: "ACP_BACKEND_UNSUPPORTED_CONTROL" });
    }
    const offered = option.options
      .flatMap((each) => ("value" in each ? each : each.options))
      .map((each) => each.value);
    const level = nearestLevel(value, offered);
    if (level === undefined) {
      throw invalid(
        `This agent has no thinking level "${value}". Choose one of: ${offered.join(", ")}.`,
      );
    }
    const answer = await this.#services.runtime.setConfigOption({
      ...request,
      key: option.id,
      value: level,
    });
    if (!isSameLevel(level, value)) {
      this.#services.warn(
        handle.sessionKey,
        `Thinking is "${level}", the nearest that this agent has to "${value}".`,
      );
    }
    return { answer, level };
  }

  async #setModel(request: Request): Promise<Answer> {
    const { runtime } = this.#services;
    const { handle, value } = request;
    const vendor = this.#services.vendorOf(handle);
    const { options, models } = await this.#read(handle);
    const { names, thinking } = readModel(value, vendor);
    const model = [value, ...names].find((name) => models.includes(name)) ?? names[0];
    if (model === undefined) throw foreignModel(value, vendor);

    const option = options.find(({ id, category }) => category === "model" || id === "model");
    let answer: Answer = { configOptions: [] };
    if (option)
      answer = await runtime.setConfigOption({ ...request, key: option.id, value: model });
    else await runtime.setModel({ ...request, model });
    return thinking ? (await this.setThinking({ ...request, value: thinking })).answer : answer;
  }

  async #read(
    handle: AcpRuntimeHandle,
  ): Promise<{ options: z.output<typeof OPTIONS>; models: string[] }> {
    const { details, models } = await this.#services.runtime.getStatus({ handle });
    return {
      options: OPTIONS.parse(details?.configOptions),
      models: models?.availableModelIds ?? [],
    };
  }
}

export function foreignModel(
  model: string,
  { providers: [provider] = [] }: Partial<Vendor>,
): Error {
  return invalid(
    `This agent cannot use "${model}", which is another provider's model. Choose one of its own, ` +
      `or write "${provider}/${model}" if its server takes that name.`,
  );
}

function invalid(message: string): Error {
  return Object.assign(new Error(message), { code: "ACP_INVALID_RUNTIME_OPTION" });
}
