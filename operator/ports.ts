import * as z from "zod";
import type { Scope } from "./outside.ts";

export const pid = z.int32().positive();
export const port = z.int().min(1).max(65_535);

export function assertSeesPorts(scopes: Scope[]): void {
  const blind = scopes.find(({ observer }) => !observer.system.findPorts)?.observer.system;
  if (!blind) return;
  const command = blind.name === "windows" ? "netstat -ano" : "lsof -i :PORT";
  throw new Error(
    `Only the linux back end shows ports, and this is the ${blind.name} one. Find the pid with "${command}", and give that.`,
  );
}
