/**
 * The programs that the user shares with a session, and whose end would harm work outside it. The
 * table only ever spares: it is no proof for a signal.
 */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { optionIn } from "./names.ts";
import {
  byControlPath,
  byDisplay,
  byGnupgHome,
  byPlace,
  byProfile,
  byUse,
  type Whose,
} from "./whose.ts";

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
  /** Tells the user's copy from a private one. Without it, every copy counts. */
  whose?: Whose;
};

const BROWSER = "the user's browser";
const EDITOR = "the user's editor";
const SSH_JUMP = /^(\S*\/)?ssh .*-W /;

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
    helper: /crashpad_handler .*--database=|^\S*xdg-dbus-proxy /,
    whose: byProfile(
      (env) => env.CHROME_CONFIG_HOME ?? env.XDG_CONFIG_HOME ?? below(env.HOME, ".config"),
    ),
  },
  {
    what: BROWSER,
    program: /^(firefox|librewolf|waterfox|floorp|zen)(-bin|-esr)?$/,
    without:
      / --?(contentproc|headless|profile[ =]|no-remote|new-instance|marionette|juggler-pipe|remote-debugging-)/,
    withoutVariable: "MOZ_HEADLESS",
    helper: /^\S*(\/crashhelper|xdg-dbus-proxy) /,
    // A named profile may be a second one of the user's, or one that the session has made.
    whose: byProfile((env, argv) => (optionIn(argv, "-P") ? undefined : env.HOME)),
  },
  {
    what: EDITOR,
    program: /^g?vim(\..+|x|-x11)?$/,
    with: /^(\S*\/)?r?[ge]vi(m|ew)| -g\b/,
    without: / -(v|[eE]s?)( |$)/,
    whose: byDisplay,
  },
  {
    what: EDITOR,
    program: /^emacs(-gtk|-pgtk|-lucid)?$/,
    without: / --?(nw|no-window-system|batch|script|(\w+-)?daemon=)/,
    whose: byDisplay,
  },
  {
    what: EDITOR,
    program: /^(code(-insiders|-oss)?|codium|cursor|windsurf)$/,
    without: / --(type=|user-data-dir|extensionDevelopmentPath|remote-debugging-)/,
    withoutVariable: "ELECTRON_RUN_AS_NODE",
    detached: true,
    whose: byDisplay,
  },
  {
    what: EDITOR,
    program:
      /^(zed-editor|sublime_text|neovide|nvim-qt|gedit|gnome-text-editor|kate|kwrite|mousepad|pluma|xed|geany|featherpad|l[e3]afpad|x?nedit|xedit|soffice\.bin)$/,
    without: / --?(headless|invisible|convert-to|accept=|env:UserInstallation)/,
    whose: byDisplay,
  },
  // Each ends by itself once something else is copied.
  { what: "the user's clipboard", program: /^(xclip|xsel|wl-copy)$/, whose: byDisplay },
  {
    what: "ssh's shared connection",
    program: /^ssh$/,
    detached: true,
    with: /\[mux\]/,
    helper: SSH_JUMP,
    whose: byControlPath,
  },
  { what: "an ssh that is in use", program: /^ssh$/, helper: SSH_JUMP, whose: byUse },
  {
    what: "gpg-agent",
    program: /^(gpg-agent|dirmngr|keyboxd)$/,
    detached: true,
    whose: byGnupgHome(
      (env, argv) => optionIn(argv, "--homedir") ?? env.GNUPGHOME ?? below(env.HOME, ".gnupg"),
    ),
  },
  {
    what: "git's credential cache",
    program: /^git/,
    with: /^\S+[ -]credential-cache--daemon /,
    whose: byPlace(({ HOME = "", XDG_CACHE_HOME = join(HOME, ".cache") }, argv) => {
      const older = join(HOME, ".git-credential-cache");
      const folder = existsSync(older) ? older : join(XDG_CACHE_HOME, "git/credential");
      return argv.at(-1) ?? join(folder, "socket");
    }),
  },
  {
    what: "the adb server",
    program: /^adb$/,
    with: / fork-server server/,
    whose: byPlace(({ ANDROID_ADB_SERVER_PORT = "5037", ADB_SERVER_SOCKET }, argv) => {
      const socket = optionIn(argv, "-L") ?? ADB_SERVER_SOCKET ?? `tcp:${ANDROID_ADB_SERVER_PORT}`;
      return socket.replace(/^tcp:.*:/, "tcp:");
    }),
  },
  {
    what: "watchman",
    program: /^watchman$/,
    detached: true,
    // Its default socket depends on how it was built, and on one of these.
    whose: byPlace(
      (env, argv) =>
        optionIn(argv, "--sockname", "-U", "--unix-listener-path", "-u") ??
        env.WATCHMAN_SOCK ??
        JSON.stringify([env.USER, env.TMPDIR, env.XDG_STATE_HOME ?? env.HOME]),
    ),
  },
  {
    what: "git's upkeep, which ends by itself",
    program: /^git$/,
    detached: true,
    with: / (gc|maintenance run) (.* )?--(auto|detach)\b/,
  },
];

function below(folder: string | undefined, name: string): string | undefined {
  return folder && join(folder, name);
}
