/** Boots the guest, with software emulation and no network. Nothing that it writes is kept. */
import { once } from "node:events";
import { chmodSync, copyFileSync, cpSync, mkdirSync, mkdtempSync, readFileSync } from "node:fs";
import { rmSync, truncateSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { execa } from "execa";
import { installFromDebian, MKE2FS, QEMU_SYSTEM } from "../programs/debian.ts";
import { installFromNpm } from "../programs/npm.ts";
import { inPackage } from "../support/paths.ts";
import { buildImage } from "./image.ts";

export const GUEST_MIB = 1536;
const SWAP_MIB = 1024;
const LIFETIME_MS = 30 * 60_000;
const OUR_FILES = ["package.json", "dist", "test/fixtures", "test/systemd/guest"];
const CLAUDE_FILES = ["test/agents/model.ts", "test/agents/protocols.ts"];

/** `withClaude` adds the real Claude, and the newer processor and the memory that it needs. */
export async function bootGuest(release = "bookworm", { withClaude = false } = {}) {
  await installFromDebian("systemd");
  const folder = mkdtempSync(join(tmpdir(), "guest-"));
  const [image] = await Promise.all([buildImage(release), makeDisks(folder, withClaude)]);
  const qemu = execa(QEMU_SYSTEM, argumentsFor(image, withClaude), {
    cwd: folder,
    env: { TMPDIR: folder },
    buffer: false,
    stderr: "inherit",
    reject: false,
    timeout: LIFETIME_MS,
  });
  const died = qemu.then(() => {
    const log = readFileSync(join(folder, "console.log"), "utf8").slice(-4000);
    rmSync(folder, { recursive: true, force: true });
    throw new Error(`The guest has stopped. Its console ended with:\n${log}`);
  });

  const lines = createInterface(qemu.stdout);
  await Promise.race([once(lines, "line"), died]);
  const pending = new Map();
  lines.on("line", (line) => {
    const { id, result, error } = JSON.parse(line);
    if (error === undefined) pending.get(id).resolve(result);
    else pending.get(id).reject(new Error(error));
  });
  function ask(method, ...args) {
    const [id, answer] = [pending.size, Promise.withResolvers()];
    pending.set(id, answer);
    qemu.stdin.write(`${JSON.stringify({ id, method, args })}\n`);
    return Promise.race([answer.promise, died]);
  }

  return {
    /** As the guest's root. Resolves to its output, and rejects if a command fails. */
    sh: (script) => ask("sh", script),
    call: (socket, method, ...args) => ask("call", socket, { method, args }),
    async stop() {
      qemu.kill();
      await died.catch(() => {});
    },
  };
}

/** One with Node and the package as a user would have it, and one for swap. */
async function makeDisks(folder, withClaude) {
  const files = join(folder, "files");
  const { stdout } = await execa({ cwd: inPackage("") })`npm ls --omit=dev --all --parseable`;
  const modules = stdout.split("\n").flatMap((path) => path.match(/node_modules\/.*/) ?? []);
  mkdirSync(files);
  for (const path of [...OUR_FILES, ...modules]) {
    cpSync(inPackage(path), join(files, "package", path), { recursive: true });
  }
  if (withClaude) {
    for (const path of CLAUDE_FILES)
      cpSync(inPackage(path), join(files, "package", path), { recursive: true });
    const filter = (path) => !/@openai|@google|codex|\.bin$/.test(path);
    cpSync(await installFromNpm("agents"), join(files, "node_modules"), {
      recursive: true,
      filter,
    });
  }
  copyFileSync(process.execPath, join(files, "node"));
  copyFileSync(inPackage("test/systemd/guest/boot.sh"), join(files, "boot.sh"));
  chmodSync(join(files, "package/dist/cli/main.js"), 0o755);
  await execa`chmod -R a+rX ${files}`;
  await execa`${MKE2FS} -q -t ext4 -O ^has_journal -d ${files} ${join(folder, "ours.ext4")} 4G`;
  rmSync(files, { recursive: true });
  writeFileSync(join(folder, "swap"), "");
  truncateSync(join(folder, "swap"), SWAP_MIB * 2 ** 20);
}

function argumentsFor(image, withClaude) {
  const [cpu, mebibytes] = withClaude ? ["max", 2 * GUEST_MIB] : ["Nehalem", GUEST_MIB];
  const disks = [join(image, "root.ext4"), "ours.ext4", "swap"];
  return [
    ...["-nodefaults", "-display", "none", "-nic", "none", "-no-reboot", "-snapshot"],
    ...["-accel", "tcg,tb-size=1024", "-cpu", cpu, "-smp", "2", "-m", String(mebibytes)],
    ...["-kernel", join(image, "vmlinuz"), "-initrd", join(image, "initrd.img")],
    ...["-append", "root=/dev/vda rw console=ttyS0 quiet panic=-1 mitigations=off norandmaps"],
    ...disks.flatMap((disk) => ["-drive", `file=${disk},format=raw,if=virtio`]),
    ...["-serial", "file:console.log", "-device", "virtio-serial"],
    ...["-chardev", "stdio,id=relay", "-device", "virtserialport,chardev=relay,name=relay"],
  ];
}
