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

/** An age, such as "12h", or a date and time, which is local unless it has a zone. */
export function parseTime(text: string): number | undefined {
  const [, count, unit] = /^(\d+(?:\.\d+)?)([dhms])$/.exec(text) ?? [];
  if (unit) return Date.now() - Number(count) * UNIT_MS[unit as keyof typeof UNIT_MS];
  const [date, rest] = /^\d{4}-\d\d-\d\d(?=$|[T ](.+))/.exec(text) ?? [];
  const time = Date.parse(`${date}T${rest ?? "00:00"}`);
  return date === undefined || Number.isNaN(time) ? undefined : time;
}
