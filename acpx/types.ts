import type { AcpRuntimeOptions, AcpxRuntime } from "acpx/runtime";

export type {
  AcpRuntimeEnsureInput,
  AcpRuntimeEvent,
  AcpRuntimeHandle,
  AcpRuntimeTurnInput,
  AcpRuntimeTurnResult,
  AcpSessionRecord,
} from "acpx/runtime";

/** Every public method of ACPX's runtime. */
export type ControlledRuntime = Pick<AcpxRuntime, keyof AcpxRuntime>;

export type Turn = ReturnType<AcpxRuntime["startTurn"]>;

/** ACPX's runtime options, which are passed on. The session store is the controller's. */
export type AcpxOptions = Partial<Omit<AcpRuntimeOptions, "sessionStore" | "agentProcessEnv">> & {
  /** On top of the host's environment. A variable given as `undefined` is withheld. */
  agentProcessEnv?: NodeJS.ProcessEnv;
  /** Commands by agent name, on top of ACPX's built-in agents. */
  agents?: Record<string, string | string[]>;
};
