import { parse } from "node:path";

/** A folder that is in use cannot be unmounted, nor on Windows removed. */
export function releaseFolder(): void {
  process.chdir(parse(process.execPath).root);
}

/** Undefined if it has been removed. */
export function currentFolder(): string | undefined {
  try {
    return process.cwd();
  } catch {
    return undefined;
  }
}
