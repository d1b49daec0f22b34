const UNIT_MS = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000 };

/** In its largest unit, and the next: "5s", "3m 20s", "2d 4h". */
export function drawDuration(ms: number): string {
  const units = Object.entries(UNIT_MS);
  const [[unit, size] = ["s", 1000], next] = units.filter(([, size]) => ms >= size);
  const rest = next && Math.floor((ms % size) / next[1]);
  return `${Math.floor(Math.max(0, ms) / size)}${unit}${rest ? ` ${rest}${next[0]}` : ""}`;
}

/** Local time, as 2026-03-01 22:00:00. */
export function drawTime(time: number): string {
  return new Date(time).toLocaleString("sv-SE");
}

export function drawCpuTime(ms: number): string {
  return `${ms < 60_000 ? `${(ms / 1000).toFixed(1)}s` : drawDuration(ms)} of CPU`;
}

/** An age, such as "12h", or a date and time, which is local unless it has a zone. Undefined before 1970. */
export function parseTime(text: string): number | undefined {
  const [, count, unit] = /^(\d+(?:\.\d+)?)([dhms])$/.exec(text) ?? [];
  const time = unit
    ? Date.now() - Number(count) * UNIT_MS[unit as keyof typeof UNIT_MS]
    : parseDate(text);
  return time >= 0 ? time : undefined;
}

/** `Date.parse` would take 30 February for a day in March. */
function parseDate(text: string): number {
  const [date = "", rest = "00:00"] = /^\d{4}-\d\d-\d\d(?=$|[T ](.+))/.exec(text) ?? [];
  const day = new Date(date);
  const exists = !Number.isNaN(day.getTime()) && day.toISOString().startsWith(date);
  return exists ? Date.parse(`${date}T${rest}`) : NaN;
}
