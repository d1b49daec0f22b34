export const PLUGIN_ID = "acpx-lifecycle";

/** The command line as a Gateway's operator has it. The package's own is not on their PATH. */
export const COMMAND = `openclaw ${PLUGIN_ID}`;

/** What we tell covers every session, past the Gateway's own visibility rules, and names host paths. */
export const ADMIN_ONLY = { scope: "operator.admin" };

/** A session stays with the backend id that opened it, so this is the official plugin's. */
export const BACKEND_ID = "acpx";
