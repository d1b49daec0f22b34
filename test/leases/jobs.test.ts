/** Groups that the kernel sends SIGHUP to, if their top process exits while a member is stopped. */
import assert from "node:assert/strict";
import { copyFileSync, mkdirSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { endBy, ENDINGS } from "../support/endings.ts";
import { fixture } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { FULL_MATRIX, LINUX } from "../support/systems.ts";
import { until } from "../support/wait.ts";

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
  // By this name Perl is spared, and stays in its job's group.
  copyFileSync("/usr/bin/perl", join(scene.treeFolder, "xclip"));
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
      const spared = `(DISPLAY=\${DISPLAY:-:0} "$0/xclip" ${fixture("bystander.pl")} "$0/started/$$" >/dev/null 2>&1 &)
        (sleep 100 &); exec sleep 100`;
      const { scene, filesIn } = await endJobs(t, end, spared);
      const isSpared = (survivor) => survivor.startsWith("xclip ");
      await until("the rest has gone", async () => (await scene.survivors()).every(isSpared));
      assert.equal((await scene.survivors()).length, JOBS);
      assert.equal(
        filesIn("started")
          .map((log) => readFileSync(log, "utf8"))
          .join(""),
        "",
      );
    });
  }
});
