/**
 * The programs of which a user has just one, so that they cannot pile up, and whose end would harm
 * work outside the session. The table only ever spares: it is no proof for a signal.
 */

export type SharedProgram = {
  /** What a report calls it. */
  what: string;
  /** Matches its executable's name, in lower case. */
  program: RegExp;
  /** It counts only once it has detached itself: it leads its session, or the leader has gone. */
  detached?: true;
  /** What its arguments, joined by spaces, must and must not match. */
  with?: RegExp;
  without?: RegExp;
  /** A variable that does what `without` does. */
  withoutVariable?: string;
  /** Matches the command of a process that serves it, and is not its descendant. */
  helper?: RegExp;
};

const BROWSER = "the user's browser";
/** One that `open` had launchd start. */
export const APPLICATION = { what: "an application", path: /\.app\/Contents\/MacOS\// };

export const SHARED_PROGRAMS: readonly SharedProgram[] = [
  {
    what: BROWSER,
    program:
      /^(chrom(e|ium)(-browser)?|google[ -]chrome.*|brave( browser)?|msedge|microsoft edge|opera|vivaldi(-bin)?)$/,
    without:
      / --?(type=|headless|ozone-platform=headless|user-data-dir|remote-debugging-|enable-automation)/,
    withoutVariable: "CHROME_USER_DATA_DIR",
    helper: /crashpad_handler .*--database=/,
  },
  {
    what: BROWSER,
    program: /^(firefox|librewolf|waterfox|floorp|zen)(-bin|-esr)?$/,
    without:
      / --?(contentproc|headless|profile[ =]|no-remote|new-instance|marionette|juggler-pipe|remote-debugging-)/,
    withoutVariable: "MOZ_HEADLESS",
    helper: /^\S*\/crashhelper /,
  },
  {
    what: "ssh's shared connection",
    program: /^ssh$/,
    detached: true,
    with: /\[mux\]/,
    helper: /^(\S*\/)?ssh .*-W /,
  },
  { what: "gpg-agent", program: /^(gpg-agent|dirmngr|keyboxd)$/, detached: true },
  { what: "git's credential cache", program: /^git/, with: /^\S+[ -]credential-cache--daemon / },
  { what: "the adb server", program: /^adb$/, with: / fork-server server/ },
  { what: "watchman", program: /^watchman$/, detached: true },
  {
    what: "git's upkeep, which ends by itself",
    program: /^git$/,
    detached: true,
    with: / (gc|maintenance run) (.* )?--(auto|detach)\b/,
  },
];
