/**
 * OpenClaw runs a copy of the plugin, which lacks the binary and the dependencies. In the bundle, each
 * module therefore takes its `import.meta.url` from here, and finds its files where they are installed.
 * Nothing that `index.ts` imports at once may need that, since only `register` is told the folder.
 */
import { join } from "node:path";
import { pathToFileURL } from "node:url";

let packageRoot = "";

export function setPackageRoot(folder: string): void {
  packageRoot = folder;
}

export function installedAt(file: string): { url: string; filename: string } {
  if (!packageRoot)
    throw new Error(`${file} was loaded before OpenClaw named the plugin's folder.`);
  const filename = join(packageRoot, file);
  return { url: pathToFileURL(filename).href, filename };
}
