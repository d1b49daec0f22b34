/** The packages for a registry: a small main one, and the binary in one for each platform. */
import { copyFile, cp, writeFile } from "node:fs/promises";
import { join } from "node:path";
import checkout from "../package.json" with { type: "json" };
import { binaryPackageFor, type Machine } from "../platform/binary.ts";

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

/** What `npm pack` gives, without the binary and the bundled dependencies. */
export async function writeMainPackage(folder: string, machines: Machine[]): Promise<void> {
  const options = { recursive: true, filter: (path: string) => path !== join("dist", "bin") };
  for (const part of [...checkout.files, "README.md"]) await cp(part, join(folder, part), options);
  await writeManifest(folder, {
    ...checkout,
    scripts: undefined,
    devDependencies: undefined,
    bundleDependencies: undefined,
    optionalDependencies: {
      // An ACPX that is not bundled brings fs-safe's helpers by itself.
      koffi: checkout.optionalDependencies.koffi,
      ...Object.fromEntries(machines.map((machine) => [binaryPackageFor(machine), version])),
    },
  });
}

async function writeManifest(folder: string, manifest: object): Promise<void> {
  await copyFile("LICENSE", join(folder, "LICENSE"));
  await writeFile(join(folder, "package.json"), `${JSON.stringify(manifest, undefined, 2)}\n`);
}
