import type { Usage } from "../types.ts";

const COLUMNS = ["pid", "ppid", "pgid", "stat", "lstart"];

export type PsRow = {
  pid: number;
  parentPid: number;
  groupId: number;
  state: string;
  birth: string;
  text: string;
};

const ROW = /^ *(\d+) +(\d+) +(\d+) +(\S+) +\w{3} (\w{3} +\d+ [\d:]{8} \d{4})(?: +(.*))?$/s;

/** The fixed columns, then those of the row's text. To FreeBSD, all that follows a `=` is a header. */
export function columnOptions(textColumns: string[]): string[] {
  return [...COLUMNS, ...textColumns].flatMap((column) => ["-o", `${column}=`]);
}

/** Parses the output of macOS's, BSD's or Linux's `ps`, run in UTC with the C locale's dates. */
export function parsePs(output: string): PsRow[] {
  const lines = output.split("\n");
  if (lines.pop() !== "") throw new Error("the output of ps was cut short");

  return lines.map((line, index) => {
    const [, pid, parentPid, groupId, state = "", started = "", text = ""] = ROW.exec(line) ?? [];
    const startedAt = Date.parse(`${started} UTC`);
    // The line itself may hold secrets.
    if (Number.isNaN(startedAt)) throw new Error(`line ${index + 1} from ps is not a process`);
    return {
      pid: Number(pid),
      parentPid: Number(parentPid),
      groupId: Number(groupId),
      state,
      birth: String(startedAt / 1000),
      text: text.trimEnd(),
    };
  });
}

/** The `rss` and `time` columns. Linux writes a time as `[dd-]hh:mm:ss`, and the BSDs as `m:ss.cc`. */
export function parseUsage(text: string): Usage {
  const [kibibytes, time = ""] = text.split(/ +/);
  const [seconds = 0, minutes = 0, hours = 0, days = 0] = time.split(/[-:]/).map(Number).reverse();
  const residentBytes = Number(kibibytes) * 1024;
  const cpuMs = Math.round((((days * 24 + hours) * 60 + minutes) * 60 + seconds) * 1000);
  return { residentBytes, memoryBytes: residentBytes, cpuMs };
}

/** The environment follows the arguments, or on the BSDs precedes them. Only it can be trusted. */
export function environmentBeside(args: string, both: string): string[] | undefined {
  if (both.startsWith(`${args} `)) return both.slice(args.length + 1).split(" ");
  if (both.endsWith(` ${args}`)) return both.slice(0, -args.length - 1).split(" ");
  return undefined;
}

/** What stands for the command of a process that has given up its memory. */
export function isPlaceholder(command: string, name: string): boolean {
  return command === `(${name})` || command === `[${name}]`;
}
