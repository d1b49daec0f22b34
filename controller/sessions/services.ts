import type { Engine } from "../acpx/engine.ts";
import type { Context } from "../context.ts";
import type { Launches } from "../launch/launches.ts";

/** The parts of a running controller. */
export type Services = { context: Context; engine: Engine; launches: Launches };
