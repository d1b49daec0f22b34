export const PLUGIN_ID = "acpx-lifecycle";

/** The command line as a Gateway's operator has it. The package's own is not on their PATH. */
export const COMMAND = `openclaw ${PLUGIN_ID}`;

/** What we tell covers every session, past the Gateway's own visibility rules, and names host paths. */
export const ADMIN_ONLY = { scope: "operator.admin" };

/** A session stays with the backend id that opened it, so this is the official plugin's. */
export const BACKEND_ID = "acpx";

/** The code of a method's error, where the caller is at fault. */
export const INVALID = "INVALID_REQUEST";

export const CONFIG_PATH = `plugins.entries.${PLUGIN_ID}.config`;

export const CONFLICT =
  'acpx-lifecycle is standing by: the official acpx plugin is enabled, and only one can be the backend "acpx". ' +
  'Run "openclaw config set plugins.entries.acpx.enabled false", then restart the Gateway.';

export function agentIdOf(sessionKey: string): string | undefined {
  return /^agent:([^:]+):/.exec(sessionKey)?.[1];
}
