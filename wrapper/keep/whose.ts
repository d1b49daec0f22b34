/** Tells the copy of a program that the user's own shell would reach from one that is the session's. */
import { existsSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { variableOf } from "../../platform/table.ts";
import type { LiveProcess, Survey } from "../../platform/types.ts";
import { commandOf, runs } from "./names.ts";
import { isUsersControlPath } from "./ssh-config.ts";
import { DISPLAY_VARIABLES, whereaboutsOf, withoutDoubted, type Whereabouts } from "./user.ts";

/** Of the copies that are `unsure`, only the oldest of a program is spared. */
export type Owner = "user" | "session" | "unsure";

export type Context = {
  user: Whereabouts;
  /** The variables of `user` that may name a private home or socket. */
  doubted: readonly string[];
  /** The tree's processes, less those that are meant to live. */
  insiders: readonly LiveProcess[];
  survey: Survey | undefined;
};

export type Whose = (copy: LiveProcess, context: Context) => Owner;

/** The folder, socket or port that a copy has taken. With no arguments, where a client would look. */
export type Place = (env: Whereabouts, argv: readonly string[]) => string | undefined;

const DISPLAY_SERVER = /^(xvfb|xephyr|xnest|xorg|x(tiger)?vnc|xwayland|weston|sway|cage)$/;

export function byPlace(place: Place): Whose {
  return (copy, { user, doubted, survey }) => {
    const own = place(whereaboutsOf(copy), copy.details?.argv ?? []);
    if (own === undefined) return "unsure";
    if (!wouldReach(user, place, own)) return "session";
    if (!wouldReach(withoutDoubted(user, doubted), place, own)) return "unsure";
    // In a namespace of its own, the same name can mean another place.
    return (survey?.seesSame(copy, own) ?? true) ? "user" : "unsure";
  };
}

/** Whether a client with the user's variables would look for the program where this copy is. */
function wouldReach(user: Whereabouts, place: Place, own: string): boolean {
  // Flatpak and Snap move each application's files to a folder of its own in the user's home.
  if ([".var/app/", "snap/"].some((name) => own.startsWith(inHome(user, name)))) return true;
  // A host need not pass every variable on, and its commands then use the home's defaults.
  const places = [user, { HOME: user.HOME, USER: user.USER }].map((env) => place(env, []) ?? "");
  return places.map(canonical).includes(canonical(own));
}

/** gpg-agent hides its environment, and names its home only if gpg started it. */
export function byGnupgHome(place: Place): Whose {
  return (copy, context) => {
    const folders = [place(context.user, []) ?? "", `/run/user/${process.getuid?.() ?? 0}/gnupg`];
    const sockets = folders.map((folder) => join(folder, `S.${copy.name}`));
    const owner = byPlace(place)(copy, context);
    return owner === "unsure" && !sockets.some(existsSync) ? "session" : owner;
  };
}

export const byDisplay: Whose = (copy, context) => {
  const env = whereaboutsOf(copy);
  if (env.HOME === undefined && !hasDisplay(env)) return "unsure";
  return hasDisplay(env) && !isOnOtherDisplay(copy, context) ? "user" : "session";
};

/** A browser needs no display variable on macOS, so only one that is not the user's counts against it. */
export function byProfile(place: Place): Whose {
  return (copy, context) =>
    isOnOtherDisplay(copy, context) ? "session" : byPlace(place)(copy, context);
}

export const byUse: Whose = (copy, { insiders, survey }) =>
  survey?.hasClientBeyond(copy, insiders) ? "user" : "session";

/** The user may give ssh its `ControlPath` in an alias or a script, where it cannot be seen. */
export const byControlPath: Whose = (copy, context) => {
  const path = /^\S*ssh: (.*) \[mux\]/.exec(commandOf(copy))?.[1] ?? "";
  const isUsers =
    isUsersControlPath(path, context.user.HOME ?? "") || byUse(copy, context) === "user";
  return isUsers ? "user" : "unsure";
};

function hasDisplay(env: Whereabouts): boolean {
  return DISPLAY_VARIABLES.some((name) => env[name] !== undefined);
}

/** Where the user's display is not known, any counts as theirs that the session has not started. */
function isOnOtherDisplay(copy: LiveProcess, { user, insiders }: Context): boolean {
  // A server that is given no number picks its own, which may be any.
  const started = insiders
    .filter((insider) => runs(insider, DISPLAY_SERVER))
    .map((server) => / (:\d+)/.exec(commandOf(server))?.[1]);
  // Flatpak can give the user's display another name.
  const known = variableOf(copy, "FLATPAK_ID") === undefined ? user : {};
  return DISPLAY_VARIABLES.some((name) => {
    const [own, users] = [whereaboutsOf(copy), known].map((env) =>
      env[name]?.replace(/\.\d+$/, ""),
    );
    if (own === undefined) return false;
    return (
      started.includes(own) || (users === undefined ? started.includes(undefined) : own !== users)
    );
  });
}

function inHome({ HOME = "" }: Whereabouts, path: string): string {
  return join(HOME, path);
}

function canonical(place: string): string {
  return existsSync(place) ? realpathSync(place) : place;
}
