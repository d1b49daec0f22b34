import { execFile } from "node:child_process";
import { isEarlier, ProcessTable } from "../table.ts";
import type { ListQuery, LiveProcess, ProcessIdentity, Usage } from "../types.ts";
import {
  columnOptions,
  environmentBeside,
  isPlaceholder,
  parsePs,
  parseUsage,
  type PsRow,
} from "./ps-format.ts";

export type PsOptions = { ps?: string; timeoutMs?: number };

export type PsReader = {
  find: (pid: number) => Promise<LiveProcess | undefined>;
  list: (query?: ListQuery) => Promise<ProcessTable>;
  usage: (processes: readonly ProcessIdentity[]) => Promise<Map<number, Usage>>;
};

/** The name of the executable. On macOS, `comm` is the first argument. */
const NAME = "ucomm";
const IS_MAC = process.platform === "darwin";
const EVERY_PROCESS = process.platform === "linux" ? "axww" : "-axww";
const WITH_ENVIRONMENT = EVERY_PROCESS + (IS_MAC ? "E" : "e");
const PS_ENVIRONMENT = { TZ: "UTC", LC_TIME: "C", LC_CTYPE: IS_MAC ? "UTF-8" : "C.UTF-8" };

export function createPsReader({ ps = "/bin/ps", timeoutMs = 5000 }: PsOptions): PsReader {
  async function run(selection: string[], ...textColumns: string[]): Promise<Map<number, PsRow>> {
    const args = [...selection, ...columnOptions(textColumns)];
    const { output, psPid } = await execute(ps, args, timeoutMs);
    const rows = new Map(parsePs(output).map((row) => [row.pid, row]));
    // A listing of everything includes the `ps` that made it, usually last.
    if (!selection.includes("-p") && !rows.delete(psPid)) {
      throw new Error("the output of ps was cut short");
    }
    return rows;
  }

  return {
    async find(pid) {
      // Naming this process too makes "no such pid" a success, unlike any real failure.
      const row = (await run(["-ww", "-p", `${pid},${process.pid}`], NAME)).get(pid);
      return row && isRunning(row) ? toProcess(row) : undefined;
    },
    async usage(processes) {
      const pids = [...processes.map(({ pid }) => pid), process.pid];
      const rows = await run(["-ww", "-p", pids.join(",")], "rss", "time");
      return new Map(
        processes.flatMap(({ pid, birth }) => {
          const row = rows.get(pid);
          return row?.birth === birth && isRunning(row) ? [[pid, parseUsage(row.text)]] : [];
        }),
      );
    },
    async list({ detailsSince } = {}) {
      const rows = await run([EVERY_PROCESS], NAME);
      const processes = [...rows.values()].filter(isRunning).map(toProcess);
      if (detailsSince === undefined) return new ProcessTable(processes, process.pid);

      const [plain, full] = await Promise.all([
        run([EVERY_PROCESS], "command"),
        run([WITH_ENVIRONMENT], "command"),
      ]);
      const detailed = processes.flatMap((entry) => {
        if (isEarlier(entry.birth, detailsSince)) return entry;
        const [args, both] = [plain.get(entry.pid), full.get(entry.pid)];
        if (args?.birth !== entry.birth || both?.birth !== entry.birth) return [];
        if (!isRunning(args) || !isRunning(both)) return [];
        return withDetails(entry, args.text, both.text);
      });
      return new ProcessTable(detailed, process.pid);
    },
  };
}

/** Linux adds `l` to a zombie whose other threads still run. */
function isRunning({ state }: PsRow): boolean {
  return !state.startsWith("Z") || state.includes("l");
}

function toProcess({ text, state, ...ids }: PsRow): LiveProcess {
  return { ...ids, name: text, stopped: state.startsWith("T"), exiting: state.includes("E") };
}

function withDetails(entry: LiveProcess, args: string, both: string): LiveProcess {
  if ([args, both].some((command) => isPlaceholder(command, entry.name))) {
    return { ...entry, exiting: true, details: {} };
  }
  const details = { argv: args.split(" "), environment: environmentBeside(args, both) };
  return { ...entry, details };
}

function execute(
  ps: string,
  args: string[],
  timeout: number,
): Promise<{ output: string; psPid: number }> {
  const options = { env: PS_ENVIRONMENT, maxBuffer: Infinity, timeout };
  return new Promise((resolve, reject) => {
    const child = execFile(ps, args, { ...options, killSignal: "SIGKILL" }, (error, output) => {
      if (!error) resolve({ output, psPid: child.pid ?? 0 });
      else if (error.killed) reject(new Error(`${ps} gave no answer in ${timeout} ms`));
      else reject(new Error(`${ps} failed with ${error.code ?? error.signal ?? "no status"}`));
    });
  });
}
