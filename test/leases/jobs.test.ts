/** Groups that the kernel sends SIGHUP to, if their top process exits while a member is stopped. */
import assert from "node:assert/strict";
import { mkdirSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { endBy, ENDINGS } from "../support/endings.ts";
import { fixture } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { FULL_MATRIX, LINUX } from "../support/systems.ts";
import { isRunning } from "../support/witness.ts";

const JOBS = FULL_MATRIX ? 40 : 10;
const SENDERS = { "the wrapper, at a close": ({ host }) => host.stop(), ...ENDINGS };
const SAVER = String.raw`perl -e 'my ($tree, $stops) = @ARGV; sub note { open(my $f, ">", "$tree/$_[0]/$$") }
  $SIG{TERM} = sub { select(undef, undef, undef, 0.1); note("saved"); exit };
  note("started"); kill(STOP => $$) if $stops; sleep 100' "$0"`;

/** Starts a shell for each job, in turn with `set -m` and under `timeout`. `$JOB` is the job's script. */
async function endJobs(
  t,
  end,
  job,
  {
    lines = ['set -m; sh -c "$JOB" "$0"; :', 'timeout 100 sh -c "$JOB" "$0"; :'],
    settle = ":",
  } = {},
) {
  const scene = createScene(t);
  for (const folder of ["started", "saved"]) mkdirSync(join(scene.treeFolder, folder));
  const starts = Array.from(
    { length: JOBS },
    (_, n) => `bash -c '${lines[n % lines.length]}' "$0" &`,
  );
  const script = `${starts.join("\n")}
    until [ "$(ls "$0/started" | wc -l)" -eq ${JOBS} ] && ${settle}; do sleep 0.05; done; echo $$ >"$0/ready"; exec sleep 100`;
  await endBy(scene, end, script, { eofGraceMs: 0, graceMs: 20_000 }, { JOB: job });
  const filesIn = (folder) =>
    readdirSync(join(scene.treeFolder, folder)).map((name) => join(scene.treeFolder, folder, name));
  return { scene, filesIn };
}

describe("in a job whose shell is ending", { ...LINUX, concurrency: 2 }, () => {
  for (const [sender, end] of Object.entries(SENDERS)) {
    test(`a worker whose parent has exited saves its work, under ${sender}`, async (t) => {
      const { filesIn } = await endJobs(t, end, `(${SAVER} &); exec sleep 100`);
      assert.equal(filesIn("saved").length, JOBS);
    });

    test(`a job that was stopped saves its work, under ${sender}`, async (t) => {
      const { filesIn } = await endJobs(t, end, `exec ${SAVER} stops`, {
        lines: ['set -m; sh -c "$JOB" "$0" & sleep 100; :'],
        settle: `! ps -o stat= -p "$(ls "$0/started" | paste -sd,)" | grep -qv T`,
      });
      assert.equal(filesIn("saved").length, JOBS);
    });

    test(`a spared process gets no signal, under ${sender}`, async (t) => {
      // A copy of perl by the name of the user's clipboard, which stays in the job's group.
      const spared = `ln -f "$(command -v perl)" "$0/xclip" 2>/dev/null || cp -n "$(command -v perl)" "$0/xclip"
        (DISPLAY=\${DISPLAY:-:0} "$0/xclip" ${fixture("bystander.pl")} "$0/started/$$" >/dev/null 2>&1 &)
        (sleep 100 &); exec sleep 100`;
      // timeout itself passes a SIGTERM on to its whole group.
      const lines = ['set -m; sh -c "$JOB" "$0"; :'];
      const { scene, filesIn } = await endJobs(t, end, spared, { lines });
      const survivors = (await scene.survivors()).map((each) => each.split(" ").at(-1));
      assert.equal(survivors.length, JOBS);
      assert.ok(await isRunning(survivors[0]));
      assert.equal(
        filesIn("started")
          .map((log) => readFileSync(log, "utf8"))
          .join(""),
        "",
      );
    });
  }
});
