/** Real programs from Debian or Ubuntu, by suite, as `{ package: a file that it brings }`. */
import { existsSync } from "node:fs";
import { execa } from "execa";

export const ARM_LIBRARIES = "/usr/aarch64-linux-gnu";
export const CHROMIUM = "/usr/bin/chromium";
export const FAKETIME = "/usr/lib/x86_64-linux-gnu/faketime/libfaketime.so.1";
export const QEMU = "/usr/bin/qemu-aarch64-static";
export const QEMU_SYSTEM = "/usr/bin/qemu-system-x86_64";
export const MKE2FS = "/sbin/mke2fs";

export const SUDO = process.getuid?.() === 0 ? [] : ["sudo"];

const PACKAGES = {
  basics: {
    bsdutils: "/usr/bin/script",
    git: "/usr/bin/git",
    mount: "/bin/mount",
    "openssh-client": "/usr/bin/ssh-agent",
    perl: "/usr/bin/prove",
    procps: "/bin/ps",
    strace: "/usr/bin/strace",
    tmux: "/usr/bin/tmux",
    "util-linux": "/usr/bin/unshare",
  },
  workloads: {
    adb: "/usr/bin/adb",
    bubblewrap: "/usr/bin/bwrap",
    chromium: CHROMIUM,
    gpg: "/usr/bin/gpg",
    "gpg-agent": "/usr/bin/gpg-agent",
    python3: "/usr/bin/python3",
    ripgrep: "/usr/bin/rg",
    vim: "/usr/bin/vim.basic",
    "vim-gtk3": "/usr/bin/vim.gtk3",
    watchman: "/usr/bin/watchman",
    xclip: "/usr/bin/xclip",
    "xdg-utils": "/usr/bin/xdg-open",
    xsel: "/usr/bin/xsel",
    xvfb: "/usr/bin/Xvfb",
  },
  windows: { wine: "/usr/bin/wine", wine64: "/usr/lib/wine/wine64", libfaketime: FAKETIME },
  systemd: {
    e2fsprogs: MKE2FS,
    mmdebstrap: "/usr/bin/mmdebstrap",
    "qemu-system-x86": QEMU_SYSTEM,
  },
  cross: {
    "qemu-user-static": QEMU,
    "libc6-arm64-cross": `${ARM_LIBRARIES}/lib/libc.so.6`,
    "libstdc++6-arm64-cross": `${ARM_LIBRARIES}/lib/libstdc++.so.6`,
  },
};

export async function installFromDebian(...suites) {
  const missing = suites
    .flatMap((suite) => Object.entries(PACKAGES[suite]))
    .flatMap(([name, file]) => (existsSync(file) ? [] : name));
  if (missing.length === 0) return;
  const apt = [...SUDO, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"];
  try {
    await execa`${apt} update`;
    await execa`${apt} install --yes --no-install-recommends ${missing}`;
  } catch (cause) {
    throw new Error(`apt-get failed. Install ${missing.join(", ")}, and try again.`, { cause });
  }
}
