import { shellLine } from "../../support/shell.ts";
import { until } from "../../support/wait.ts";
import { isRunning } from "../../support/witness.ts";
import { UNDER_EDITORS_WRAPPER, UNDER_SUPERVISOR, UNDER_WRAPPER } from "../ways.ts";

const ways = [UNDER_WRAPPER, UNDER_SUPERVISOR];

export const SHELL = [
  {
    name: "a shell pipeline",
    ways,
    async run(desk) {
      const script = "tr a-z A-Z | sort | uniq | tee sorted | wc -l; echo warning >&2; exit 3";
      const seen = await desk.run(["sh", "-c", script], "pear\napple\nžluť\npear\n");
      return { ...seen, files: desk.files() };
    },
    expected: {
      stdout: "3\n",
      stderr: "warning\n",
      status: 3,
      files: { sorted: "APPLE\nPEAR\nžLUť\n" },
    },
  },
  {
    name: "a pipeline whose reader leaves early",
    ways,
    run: (desk) => desk.run(["bash", "-c", 'yes | head -1; echo "${PIPESTATUS[@]}"']),
    expected: { stdout: "y\n141 0\n", stderr: "", status: 0 },
  },
  {
    name: "a script that dies by a signal",
    ways,
    run: (desk) => desk.run(["sh", "-c", "echo last words; kill -TERM $$"]),
    expected: { stdout: "last words\n", status: "SIGTERM" },
  },
  {
    name: "a script whose output goes through a process that outlives it",
    ways,
    run: (desk) => desk.run(["bash", "-c", "exec > >(sleep 0.1; sort); echo b; echo a"]),
    expected: { stdout: "a\nb\n", status: 0 },
  },
  {
    name: "a script that starts a half-second save at the end of its input, and exits",
    ways: [UNDER_EDITORS_WRAPPER, UNDER_SUPERVISOR],
    async run(desk) {
      const save = "(sleep 0.5; echo saved >note) >/dev/null 2>&1 &";
      const status = await (await desk.start(["sh", "-c", `cat; ${save}`])).stop();
      return { status, note: await until("it has saved", () => desk.files().note, 5000) };
    },
    expected: { status: 0, note: "saved\n" },
  },
  {
    name: "a script that leaves a job in the background",
    ways,
    async run({ run, scene }) {
      const job = `${shellLine(scene.shape("polite"))} >/dev/null 2>&1 &`;
      const wait = `until ${shellLine(["test", "-e", `${scene.treeFolder}/ready`])}; do sleep 0.1; done`;
      const seen = await run(["sh", "-c", `${job} ${wait}; echo started`]);
      return { ...seen, jobLives: await isRunning(await scene.grown()) };
    },
    expected: { stdout: "started\n", status: 0 },
    intended: { name: "its leak is cleared", fields: { jobLives: false } },
  },
];
