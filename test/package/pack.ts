import { readdirSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";

/** Runs `npm pack` in a checkout, and returns the tarball's path. */
export async function pack(checkout, destination, options = {}) {
  await execa("npm", ["pack", "--loglevel=error", "--pack-destination", destination], {
    cwd: checkout,
    ...options,
  });
  return join(
    destination,
    readdirSync(destination).find((name) => name.endsWith(".tgz")),
  );
}
