import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { constants } from "node:os";
import { join } from "node:path";
import { describe, test } from "node:test";
import { execa } from "execa";
import { inPackage, WRAPPER } from "../support/paths.ts";
import { AS_USER, CHOSEN_BACK_ENDS, FULL_MATRIX, LINUX, UNIX } from "../support/systems.ts";
import { signalIfRunning } from "../support/witness.ts";
import { createOpenScene, openChannel } from "./support.ts";

const numberOf = (signal) => constants.signals[`SIG${signal}`] ?? Number(signal);
const NAMED = "PROF VTALRM XCPU XFSZ IO PWR STKFLT ABRT SYS BUS SEGV FPE ILL TRAP";
const FATAL = [...NAMED.split(" "), ...Array.from({ length: 31 }, (_, index) => 34 + index)];

describe("a signal that would have killed an ordinary user's wrapper", LINUX, () => {
  test("is caught, unless it is SIGKILL or one of libc's two", async (t) => {
    const { child, reported } = openChannel(t, [WRAPPER, "--", "cat"]);
    await reported("started");
    const mask = /^SigCgt:\t(\w+)/m.exec(readFileSync(`/proc/${child.pid}/status`, "utf8"))[1];
    const isCaught = (signal) => (BigInt(`0x${mask}`) >> BigInt(numberOf(signal) - 1)) & 1n;
    assert.deepEqual(FATAL.filter(isCaught), FATAL);
  });

  for (const signal of FULL_MATRIX ? FATAL : ["XCPU", "PROF", "BUS", 34, 64]) {
    test(`signal ${signal} ends the tree, and a second one does not cut that short`, async (t) => {
      const scene = createOpenScene(t);
      const bystander = await scene.bystander();
      const adapter = ["sh", "-c", "$MEMBER daemon session orphan; exec cat"];
      const command = [...AS_USER, scene.wrapper, "--grace-ms=200", "--", ...adapter];
      const { child, reported, exited } = openChannel(t, command, { env: scene.env });
      await scene.ready("daemon");

      process.kill(child.pid, numberOf(signal));
      await reported("exited");
      signalIfRunning(child.pid, numberOf(signal));

      assert.deepEqual(await exited, [null, "SIGTERM"]);
      assert.deepEqual(await scene.survivors(), []);
      await bystander.assertUntouched();
    });
  }

  test("a true fault is still fatal", async () => {
    const script = `import { catchRareSignals } from "./platform/rare-signals.ts";
                    import { loadKoffi } from "./platform/koffi.ts";
                    catchRareSignals(() => {});
                    loadKoffi().load(null).func("long strlen(long)")(1);`;
    const command = ["--core=0", process.execPath, "--input-type=module", "-e", script];
    const options = { cwd: inPackage(""), reject: false, timeout: 30_000 };
    const { signal } = await execa("prlimit", command, { ...options, killSignal: "SIGKILL" });
    assert.equal(signal, "SIGSEGV");
  });
});

for (const { backEnd, env } of CHOSEN_BACK_ENDS) {
  describe(`one SIGTERM each, on the ${backEnd} back end`, { ...UNIX, concurrency: 2 }, () => {
    const NAMES = ["child", "job", "session", "daemon"];
    const TREE = `$MEMBER child & $MEMBER job group & $MEMBER session session &
                  $MEMBER daemon session orphan; read x`;
    const exit = ({ child }) => child.stdin.write("\n");
    const signal = ({ child }) => child.kill();
    const hangUp = ({ child }) => child.stdio[3].destroy();
    const closeInput = ({ child }) => child.stdin.end();
    const hasExited = ({ reported }) => reported("exited");
    const isStopping = ({ reported }) => reported("stopping");
    const WATCHING = ["--eof-grace-ms=0"];

    for (const { name, steps, options = [], request } of [
      { name: "the command exits", steps: [exit] },
      { name: "the wrapper gets SIGTERM", steps: [signal] },
      { name: "the host hangs up", steps: [hangUp] },
      {
        name: "a lingering tree is stopped",
        steps: [exit, hasExited, signal],
        request: { linger: true },
      },
      {
        name: "every ending comes",
        steps: [signal, isStopping, closeInput, signal, hangUp],
        options: WATCHING,
      },
    ]) {
      test(`when ${name}`, async (t) => {
        const scene = createOpenScene(t);
        const command = [WRAPPER, "--grace-ms=500", ...options, "--", "sh", "-c", TREE];
        const channel = openChannel(t, command, { env: { ...env, ...scene.env }, request });
        await scene.ready(...NAMES);
        for (const step of steps) await step(channel);
        await channel.exited;
        assert.deepEqual(NAMES.map(scene.signalsOf), ["TERM", "TERM", "TERM", "TERM"]);
        assert.deepEqual(await scene.survivors(), []);
      });
    }

    test("when the parent is killed", async (t) => {
      const scene = createOpenScene(t);
      const wrapper = [WRAPPER, "--grace-ms=500", "--", "sh", "-c", `${TREE}; wait`];
      const parent = execa("sh", ["-c", '"$@"; exit', "sh", ...wrapper], {
        env: { ...env, ...scene.env },
        reject: false,
      });
      await scene.ready(...NAMES);
      parent.kill("SIGKILL");
      await scene.cleared();
      assert.deepEqual(NAMES.map(scene.signalsOf), ["TERM", "TERM", "TERM", "TERM"]);
    });
  });

  describe(`a command that dumps core, on the ${backEnd} back end`, LINUX, () => {
    /** Prints the raw wait status, whose bit 0x80 says that a core was dumped. */
    const WAIT = ["perl", "-e", "system @ARGV; print $?", "--"];

    for (const signal of ["SEGV", "ABRT", "QUIT"]) {
      test(`the wrapper dies by SIG${signal} too, and dumps no core of its own`, async (t) => {
        const scene = createOpenScene(t);
        const crash = ["sh", "-c", `kill -${signal} $$`];
        async function statusOf(command) {
          const args = ["-c", 'ulimit -Sc "$(ulimit -Hc)"; exec "$@"', "sh", ...WAIT, ...command];
          return Number((await execa("sh", args, { cwd: scene.folder, env })).stdout);
        }

        const wrapped = await statusOf([WRAPPER, "--no-handshake", "--", ...crash]);
        const cores = readdirSync(scene.folder).map((name) =>
          readFileSync(join(scene.folder, name)),
        );
        if (!((await statusOf(crash)) & 0x80)) return t.skip("this machine dumps no cores");

        assert.equal(wrapped, numberOf(signal));
        // The machine may send its cores elsewhere.
        if (readdirSync(scene.folder).length === 0) return;
        assert.deepEqual(
          cores.map((core) => core.includes("--no-handshake")),
          [false],
        );
      });
    }
  });
}
