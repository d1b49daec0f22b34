import { spawnSync } from "node:child_process";

const isLinux = process.platform === "linux";
/** On a Mac, or in the simulation of one that `npm run test:darwin` sets up. */
const isDarwin = process.platform === "darwin" || "ACPX_LIFECYCLE_DARWIN_STAND_IN" in process.env;

/** Options for `describe` and `test`. */
export const UNIX = { skip: process.platform === "win32" && "needs Unix signals and sessions" };
export const LINUX = { skip: !isLinux && "needs Linux" };

export const PORTABLE = { ACPX_LIFECYCLE_PLATFORM: "portable" };

/** A user's own build. Apple's shows no environment, so the simulation makes a copy for this. */
export const OWN_PERL = process.env.FIXTURE_OWN_PERL ?? "perl";

/** The back ends that run here, with the environment that selects each. */
export const BACK_ENDS = [
  ...(isDarwin ? [{ backEnd: "darwin", env: {} }] : isLinux ? [{ backEnd: "linux", env: {} }] : []),
  { backEnd: "portable", env: PORTABLE },
];

/** Every shape with every ending, on each back end. Otherwise each shape meets one ending. */
export const FULL_MATRIX = process.env.FULL_MATRIX === "1";

export const SLOW = { skip: !FULL_MATRIX && "it is slow, so it runs only with FULL_MATRIX=1" };

/** Without the full matrix, only the wrapper's trees run on the weaker back end too. */
export const CHOSEN_BACK_ENDS = FULL_MATRIX ? BACK_ENDS : BACK_ENDS.slice(0, 1);

export const IS_ROOT = process.getuid?.() === 0;

export const NOBODY = 65534;

/** The start of a command that runs without root. */
export const AS_USER = IS_ROOT
  ? ["setpriv", `--reuid=${NOBODY}`, `--regid=${NOBODY}`, "--clear-groups"]
  : [];

/** The start of a command that runs in new namespaces, as root there. */
export function unshare(...flags) {
  return ["unshare", ...(process.getuid() === 0 ? [] : ["-U", "-r"]), ...flags];
}

export const NEW_PID_NAMESPACE = ["-p", "-f", "--mount-proc", "--kill-child"];

/**
 * Runs this very program again in a pid namespace of its own, unless it is in one already.
 * Anyone is root in there, unless they keep their user.
 */
export function enterPidNamespace({ keepsUser = false } = {}) {
  if (process.pid === 2) return;
  const [command, ...flags] =
    keepsUser && !IS_ROOT
      ? ["unshare", "--map-current-user", ...NEW_PID_NAMESPACE]
      : unshare(...NEW_PID_NAMESPACE);
  const program = [process.execPath, ...process.execArgv, ...process.argv.slice(1)];
  // The shell is pid 1, and reaps the orphans that it adopts.
  const { status } = spawnSync(command, [...flags, "sh", "-c", '"$@"; exit', "sh", ...program], {
    stdio: "inherit",
  });
  process.exit(status ?? 1);
}
