/** Where the user's own shell would look for a shared program. */
import { homedir, userInfo } from "node:os";
import { variableOf } from "../../platform/table.ts";
import type { LiveProcess } from "../../platform/types.ts";

export const DISPLAY_VARIABLES = ["DISPLAY", "WAYLAND_DISPLAY"] as const;
const PLACE_VARIABLES = [
  ...(["HOME", "USER", "TMPDIR", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME"] as const),
  ...(["CHROME_CONFIG_HOME", "GNUPGHOME", "WATCHMAN_SOCK"] as const),
  ...(["ADB_SERVER_SOCKET", "ANDROID_ADB_SERVER_PORT"] as const),
];
const VARIABLES = [...PLACE_VARIABLES, ...DISPLAY_VARIABLES];

/** The variables that choose a home, a socket, a port or a display. None of them is a secret. */
export type Whereabouts = Partial<Record<(typeof VARIABLES)[number], string>>;

/** A host's are the user's, whatever it gives its commands. */
export function ownWhereabouts(): Whereabouts {
  return { HOME: homedir(), ...pick((name) => process.env[name]) };
}

/** Empty if the process hides its environment, or has overwritten it. */
export function whereaboutsOf(process: LiveProcess): Whereabouts {
  return pick((name) => variableOf(process, name));
}

/**
 * Names the variables that may be a private home or socket, given along with the command. A value is
 * surely the user's if the parent has it too, or it is the account's home or a hidden folder there.
 */
export function findDoubted(own: Whereabouts, parent: LiveProcess | undefined): string[] {
  const parents = parent ? whereaboutsOf(parent) : {};
  const { username, homedir: home } = account();
  return PLACE_VARIABLES.filter((name) => {
    const value = own[name];
    const known = [undefined, parents[name], username, home];
    return !known.includes(value) && !value?.startsWith(`${home}/.`);
  });
}

export function withoutDoubted(user: Whereabouts, doubted: readonly string[]): Whereabouts {
  return pick((name) => (doubted.includes(name) ? undefined : user[name]));
}

function account(): { username: string; homedir: string } {
  try {
    return userInfo();
  } catch {
    // A container's user may have no account.
    return { username: "", homedir: homedir() };
  }
}

function pick(valueOf: (name: keyof Whereabouts) => string | undefined): Whereabouts {
  const entries = VARIABLES.map((name) => [name, valueOf(name)] as const);
  return Object.fromEntries(entries.filter(([, value]) => value));
}
