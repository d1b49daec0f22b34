import { existsSync } from "node:fs";
import { execa } from "execa";

/** Installs Debian packages, given as `{ package: a file that it brings }`, unless they are there. */
export async function installMissing(packages) {
  const missing = Object.keys(packages).filter((name) => !existsSync(packages[name]));
  if (missing.length === 0) return;
  const apt = [...(process.getuid() === 0 ? [] : ["sudo"]), "apt-get", "-qq"];
  const run = execa({ stdio: ["inherit", 2, 2], env: { DEBIAN_FRONTEND: "noninteractive" } });
  try {
    await run`${apt} update`;
    await run`${apt} install --yes --no-install-recommends ${missing}`;
  } catch (cause) {
    throw new Error(`apt-get failed. Install ${missing.join(" and ")}, and try again.`, { cause });
  }
}
