/** OpenClaw's names for models and for levels of thinking, as an agent takes them. */
import type { Vendor } from "./vendors.ts";

/** From the least thinking to the most. The names in a row mean the same. */
const LEVELS = [
  ["off", "none"],
  ["minimal"],
  ["low"],
  ["medium"],
  ["high"],
  ["xhigh", "extrahigh"],
  ["max"],
  ["ultra"],
];
/** Each of these leaves the level to the model, and the last is next best. */
const ADAPTIVE = ["adaptive", "default", "auto", "medium"];
const PROVIDER = /^([\w.-]+)\/(.+)$/s;

export type ModelChoice = {
  /** What to call it, best first. None if it is another provider's. */
  names: string[];
  /** `openai/gpt-6-sol/high` names a level too. */
  thinking?: string;
};

export function readModel(given: string, { providers, clouds }: Partial<Vendor>): ModelChoice {
  const whole = given.trim();
  const [, head = whole, suffix] = /^(.+)\/([^/]+)$/s.exec(whole) ?? [];
  const thinking = providers && suffix !== undefined && rankOf(suffix) >= 0 ? suffix : undefined;
  const name = thinking ? head : whole;
  const [, provider, bare] = PROVIDER.exec(name) ?? [];
  if (provider === undefined || bare === undefined) return { names: [name], thinking };
  if (!providers) return { names: [name, bare] };
  const isFrom = (list: string[]): boolean => list.includes(provider.toLowerCase());
  const isOwn =
    isFrom(providers) || (clouds && isFrom(clouds.providers) && clouds.models.test(bare));
  return { names: isOwn ? [bare] : [], thinking };
}

/** The highest on offer that is not above the one that was meant, or else the lowest. */
export function nearestLevel(wanted: string, offered: string[]): string | undefined {
  const find = (name: string): string | undefined => offered.find((each) => plain(each) === name);
  const exact = find(plain(wanted));
  if (exact !== undefined) return exact;
  if (ADAPTIVE.slice(0, -1).includes(plain(wanted))) return ADAPTIVE.map(find).find(Boolean);
  if (rankOf(wanted) < 0) return undefined;
  const ranked = offered.filter((each) => rankOf(each) >= 0).sort((a, b) => rankOf(a) - rankOf(b));
  return ranked.findLast((each) => rankOf(each) <= rankOf(wanted)) ?? ranked[0];
}

export function isSameLevel(a: string, b: string): boolean {
  return plain(a) === plain(b) || (rankOf(a) >= 0 && rankOf(a) === rankOf(b));
}

function rankOf(level: string): number {
  return LEVELS.findIndex((names) => names.includes(plain(level)));
}

function plain(level: string): string {
  return level.toLowerCase().replace(/[\s_-]/g, "");
}
