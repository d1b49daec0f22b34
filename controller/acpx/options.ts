import { z } from "zod";
import { callback, parseInput, text } from "../../leases/internal.ts";
import type { AcpxOptions } from "./types.ts";

const object = z.custom(
  (value) => typeof value === "object" && value !== null,
  "Expected an object",
);

/** Only checks them: what ACPX is given is the caller's own. */
export const acpxOptions = z
  .object({
    agents: z.record(z.string(), z.union([text, z.array(z.string()).nonempty()])),
    agentProcessEnv: z.record(z.string(), z.string().optional()),
    agentRegistry: object,
    cwd: text,
    elicitationModes: z.array(z.string()),
    fs: z.boolean(),
    mcpServers: z.union([z.array(object), callback()]),
    nonInteractivePermissions: z.enum(["deny", "fail"]),
    onPermissionRequest: callback(),
    permissionMode: z.enum(["approve-all", "approve-reads", "deny-all"]),
    permissionPolicy: object,
    probeAgent: z.string(),
    processLifecycle: object,
    sessionPermissions: callback(),
    sessionStore: z.undefined("Not supported: records are kept in stateDir"),
    terminal: z.boolean(),
    timeoutMs: z.number(),
    verbose: z.boolean(),
  } satisfies Record<keyof AcpxOptions | "sessionStore", z.ZodType>)
  .partial();

/** ACPX takes null for an option that is not given. */
export function checkAcpxOptions(options: AcpxOptions): void {
  const given = Object.entries<unknown>(options).filter(([, value]) => value !== null);
  parseInput(acpxOptions, Object.fromEntries(given), "options");
}
