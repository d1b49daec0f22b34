/** Sets a session's model and its level of thinking. What cannot be honoured is always said. */
import * as z from "zod";
import type { AcpRuntimeHandle, ControlledRuntime } from "../controller/index.ts";
import { errorCode, errorMessage } from "../platform/errors.ts";
import { isSameLevel, nearestLevel, readModel } from "./models.ts";
import type { Vendor } from "./vendors.ts";

const THINKING_KEYS = ["thinking", "effort", "reasoning_effort", "thought_level"];
/** ACPX refuses a value that an agent does not list, and an agent may refuse one itself. */
const REFUSED = /session\/set_(model|config_option)|config option model|validate model/;
const CHOICE = z.object({ value: z.string() });
const OPTIONS = z
  .array(
    z
      .object({
        id: z.string(),
        category: z.string().nullish(),
        currentValue: z.unknown().optional(),
        options: z.array(z.union([CHOICE, z.object({ options: z.array(CHOICE) })])).default([]),
      })
      .transform(({ options, ...option }) => ({
        ...option,
        values: options
          .flatMap((each) => ("value" in each ? each : each.options))
          .map(({ value }) => value),
      })),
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
    const option = (await this.#read(request.handle)).options.find(({ id }) => id === request.key);
    const setting = this.#services.runtime.setConfigOption(request);
    return withChoices(setting, request, option?.values ?? []);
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
    const offered = option.values;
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

  /** `permissionMode` means nothing to an agent that never asks. Core sets a mode that the user chose afterwards. */
  async leaveUnaskingMode(handle: AcpRuntimeHandle): Promise<void> {
    const { unaskingMode, defaults } = this.#services.vendorOf(handle);
    if (!unaskingMode || !defaults) return;
    const { options } = await this.#read(handle);
    if (options.find(({ id }) => id === "mode")?.currentValue !== unaskingMode) return;
    await this.#services.runtime.setMode({ handle, mode: defaults.mode });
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
    const setting = option
      ? runtime.setConfigOption({ ...request, key: option.id, value: model })
      : runtime.setModel({ ...request, model }).then(() => ({ configOptions: [] }));
    const answer = await withChoices(
      setting,
      { key: "model", value: model },
      option?.values ?? models,
    );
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
      `or put "${provider}/" before the exact name that its server takes.`,
  );
}

export function isRefusal(error: unknown): boolean {
  return errorCode(error) === "ACP_MODEL_UNSUPPORTED" || REFUSED.test(errorMessage(error));
}

/** An agent may take a value that it does not list. Claude refuses one with no more than "Internal error". */
async function withChoices<T>(
  setting: Promise<T>,
  { key, value }: { key: string; value: string },
  offered: string[],
): Promise<T> {
  return setting.catch((error: unknown) => {
    if (offered.length === 0 || offered.includes(value) || !isRefusal(error)) throw error;
    throw invalid(`This agent has no ${key} "${value}". Choose one of: ${offered.join(", ")}.`);
  });
}

function invalid(message: string): Error {
  return Object.assign(new Error(message), { code: "ACP_INVALID_RUNTIME_OPTION" });
}
