import type { Readable } from "node:stream";

/**
 * Has a `cat` throw away what is written to a stream, so that its writers get no SIGPIPE once this
 * process has gone. It ends with the last of them.
 */
export function leaveSink(stream: Readable | number, env: NodeJS.ProcessEnv = {}): void {
  const { spawn } = process.getBuiltinModule("node:child_process");
  try {
    const sink = spawn("cat", [], {
      cwd: "/",
      env: { PATH: `/usr/bin:/bin:${process.env.PATH ?? ""}`, ...env },
      stdio: [stream, "ignore", "ignore"],
      detached: true,
    });
    sink.on("error", () => undefined).unref();
  } catch {
    // Its writers are then no worse off than with a plain parent.
  }
}
