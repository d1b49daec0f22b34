import { globSync, readFileSync } from "node:fs";
import { resolve } from "node:path";

const SYSTEM_FOLDER = "/etc/ssh";

/** Whether a `ControlPath` in the user's or the system's ssh config could give this socket, for any host. */
export function isUsersControlPath(socket: string, home: string): boolean {
  const expand = (path: string): string => path.replace(/^(~|%d|\$\{HOME\})(?=\/)/, () => home);
  const templates = [
    ...controlPathsFrom(resolve(home, ".ssh"), "config", expand),
    ...controlPathsFrom(SYSTEM_FOLDER, "ssh_config", expand),
  ];
  return templates.some((template) => {
    const literals = expand(template).split(/%\w|\$\{\w+\}/);
    const pattern = literals.map((text) => text.replace(/\W/g, "\\$&")).join(".+");
    return new RegExp(`^${pattern}$`).test(socket);
  });
}

/** Follows `Include`, whose relative paths start from the first file's folder. */
function controlPathsFrom(
  folder: string,
  first: string,
  expand: (path: string) => string,
): string[] {
  const files = new Set([resolve(folder, first)]);
  const paths: string[] = [];
  for (const file of files) {
    paths.push(...valuesOf("ControlPath", file));
    for (const included of globSync(valuesOf("Include", file).map(expand), { cwd: folder })) {
      files.add(resolve(folder, included));
    }
  }
  return paths;
}

function valuesOf(keyword: string, file: string): string[] {
  try {
    const lines = readFileSync(file, "utf8").matchAll(
      new RegExp(`^\\s*${keyword}[\\s=]+(.*)`, "gim"),
    );
    const words = [...lines].flatMap(([, rest = ""]) => rest.match(/"[^"]*"|\S+/g) ?? []);
    return words.map((word) => word.replaceAll('"', ""));
  } catch {
    return [];
  }
}
