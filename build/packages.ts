/** The packages for a registry: a small main one, and the binary in one for each platform. */
import { copyFile, cp, writeFile } from "node:fs/promises";
import { join } from "node:path";
import checkout from "../package.json" with { type: "json" };
import { binaryPackageFor, type Machine } from "../platform/binary.ts";
import { bundlePluginAlone } from "./bundle.ts";
import { DEPENDENCIES } from "./dependencies.ts";

const { name, version, license } = checkout;

/** Makes a package of a folder that holds a binary. npm installs it only where it can run. */
export async function writeBinaryPackage(folder: string, machine: Machine): Promise<void> {
  const { platform, arch } = machine;
  await writeManifest(folder, {
    name: binaryPackageFor(machine),
    version,
    description: `The wrapper binary of ${name} for ${platform}-${arch}.`,
    license,
    os: [platform],
    cpu: [arch],
    libc: platform === "linux" ? ["glibc"] : undefined,
    publishConfig: { access: "public" },
    // Yarn would keep it in a zip file, from which nothing can run.
    preferUnplugged: true,
  });
}

/** What `npm pack` gives, without the binary, and with its dependencies declared instead of carried. */
export async function writeMainPackage(folder: string, machines: Machine[]): Promise<void> {
  const leftOut = ["bin", "node_modules", "plugin"].map((name) => join("dist", name));
  const options = { recursive: true, filter: (path: string) => !leftOut.includes(path) };
  const files = checkout.files.filter((part) => !part.startsWith("build/"));
  for (const part of [...files, "README.md"]) await cp(part, join(folder, part), options);
  await bundlePluginAlone(join(folder, "dist", "plugin"));
  await writeManifest(folder, {
    ...checkout,
    files,
    scripts: undefined,
    devDependencies: undefined,
    dependencies: Object.fromEntries(
      DEPENDENCIES.map((name) => [name, checkout.devDependencies[name]]),
    ),
    optionalDependencies: {
      // An ACPX that is declared brings fs-safe's helpers by itself.
      koffi: checkout.optionalDependencies.koffi,
      ...Object.fromEntries(machines.map((machine) => [binaryPackageFor(machine), version])),
    },
  });
}

async function writeManifest(folder: string, manifest: object): Promise<void> {
  await copyFile("LICENSE", join(folder, "LICENSE"));
  await writeFile(join(folder, "package.json"), `${JSON.stringify(manifest, undefined, 2)}\n`);
}
