import {
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { execa } from "execa";
import { createScene } from "../support/scene.ts";

const [SANDBOX_ENV, SANDBOX_HOME] = [{ ...process.env }, homedir()];

/** What a row works with: a folder and a home of its own, and one way to run its program. */
export async function openDesk(t, way) {
  const scene = createScene(t);
  const cwd = join(scene.folder, "work");
  mkdirSync(cwd);
  // A lone wrapper takes a hidden folder in the account's home for the user's own.
  const options = { cwd, env: { ...SANDBOX_ENV, HOME: mkdtempSync(join(SANDBOX_HOME, ".desk-")) } };
  const { front = [], start, transport, supervisor, stateDir = "" } = await way.open(scene);

  const desk = {
    scene,
    cwd,
    front,
    options,
    transport,
    /** These two are for a way that has a supervisor. */
    supervisor,
    stateDir,
    start: (command) => start(command, options),

    /** Runs a command to its end. */
    async run(command, input = "") {
      const { stdin, stdout, stderr, exited } = await desk.start(command);
      stdin.on("error", () => {}).end(input);
      const [out, errors, status] = await Promise.all([text(stdout), text(stderr), exited]);
      return { stdout: out, stderr: errors, status };
    },

    /** Runs a command as the user would from another terminal, and never under us. */
    beside: ([program, ...args]) => execa(program, args, { ...options, reject: false }),

    write(name, content, mode) {
      mkdirSync(dirname(join(cwd, name)), { recursive: true });
      writeFileSync(join(cwd, name), content, { mode });
      return join(cwd, name);
    },

    /** The text of each file at the top of the folder, or of one inside it. */
    files(folder = ".") {
      const paths = readdirSync(join(cwd, folder)).map((name) => [name, join(cwd, folder, name)]);
      const files = paths.filter(([, path]) => statSync(path).isFile());
      return Object.fromEntries(files.map(([name, path]) => [name, readFileSync(path, "utf8")]));
    },
  };
  return desk;
}
