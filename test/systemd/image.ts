/** A Debian with systemd and one ordinary user, built once into `.cache/`. It has nothing of ours. */
import { createHash } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { makeOnce } from "../programs/cache.ts";
import { MKE2FS, SUDO } from "../programs/debian.ts";
import { inPackage } from "../support/paths.ts";

const PACKAGES = [
  ...["linux-image-cloud-amd64", "systemd-sysv", "udev", "dbus-user-session", "libpam-systemd"],
  ...["login", "procps", "libatomic1", "libstdc++6"],
];

const BOOT_UNIT = `
[Unit]
After=systemd-user-sessions.service systemd-logind.service
FailureAction=poweroff-immediate
[Service]
ExecStart=/bin/sh -c 'mount -o ro /dev/vdb /opt && exec /bin/sh /opt/boot.sh'
OOMScoreAdjust=-1000
StandardError=journal+console
[Install]
WantedBy=multi-user.target
`;

const SET_UP = `
useradd --create-home --uid 1000 --shell /bin/bash tester
systemctl enable tests.service
systemctl mask getty.target serial-getty@.service timers.target
systemd-machine-id-setup
`;

/** Resolves to a folder that holds `vmlinuz`, `initrd.img` and `root.ext4`. */
export async function buildImage(release) {
  const recipe = createHash("sha256").update([release, ...PACKAGES, BOOT_UNIT, SET_UP].join("\n"));
  const image = inPackage(`.cache/guest/${recipe.digest("hex").slice(0, 12)}`);
  await makeOnce(image, async (cwd) => {
    const $ = execa({ cwd });
    writeFileSync(join(cwd, "tests.service"), BOOT_UNIT);
    writeFileSync(join(cwd, "set-up.sh"), SET_UP);
    const hooks = [
      "copy-in tests.service /etc/systemd/system",
      'chroot "$1" sh -e < set-up.sh',
      'install -m 644 "$1/vmlinuz" "$1/initrd.img" .',
    ].map((hook) => `--customize-hook=${hook}`);
    // Updates of an old release come and go, and its last point release stays.
    const noUpdates = `--aptopt=APT::Default-Release "${release}"`;
    try {
      await $`${[...SUDO, "mmdebstrap"]} --variant=essential --include=${PACKAGES.join()} ${hooks} ${noUpdates} ${release} root`;
      await $`${[...SUDO, MKE2FS]} -q -t ext4 -d root root.ext4 2G`;
      await $`${[...SUDO, "chmod"]} 644 root.ext4`;
    } finally {
      await $`${[...SUDO, "rm"]} -rf --one-file-system root`;
    }
  });
  return image;
}
