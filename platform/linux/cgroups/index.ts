/** For hosts. Where there is no cgroup v2, on any system, these find nothing and change nothing. */
export { countOwnKills, hasLeft, readCgroupUsage, readEvents, watchEvents } from "./counts.ts";
export type { CgroupEvents } from "./counts.ts";
export { emptyScopeOf, isCgroupOf, leafBeside, makeCgroup, removeCgroup } from "./divide.ts";
export { BRAKING_SHARE, limitCgroup, refuseForks } from "./limit.ts";
export { findPlace, pathIn, type Place } from "./place.ts";
export { joinScope, openScope } from "./scope.ts";
export { findStoppingUnit } from "./systemd.ts";
