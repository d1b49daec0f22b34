import { randomUUID } from "node:crypto";
import { accessSync, constants, existsSync, statSync } from "node:fs";
import { chmod, copyFile, open, rename, symlink } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { retryWhileBusy } from "../../platform/busy-file.ts";
import { ADDON_FILE } from "../../platform/koffi.ts";
import { makePrivateFolder, removeFile, unwritable } from "../store/files.ts";
import { Queue } from "../timing.ts";

const CHUNK_BYTES = 1024 * 1024;

/** By each copy's path, its stamp and its source's when the two were last known to be the same. */
export type Verified = Record<string, string | undefined>;

/** The folder for a state directory's copies, and what is known of them. */
export type Shelf = { root: string; verified: Verified };

/** A state directory's own copy of one of the package's files. It is compared before it is trusted. */
export class Copy {
  readonly path: string;
  readonly #root: string;
  readonly #verified: Verified;
  readonly #source: string;
  readonly #sourceStamp: string | undefined;
  readonly #checks = new Queue();

  constructor({ root, verified }: Shelf, folder: string, source: string) {
    this.path = join(folder, basename(source));
    this.#root = root;
    this.#verified = verified;
    this.#source = source;
    this.#sourceStamp = stampOf(source);
  }

  /** Replaces a copy that is missing or damaged. One that has not been touched is not read again. */
  restore(): Promise<void> {
    return this.#checks.run(async () => {
      // After an upgrade the package has another build, which is no measure for this one.
      const isUpgraded = stampOf(this.#source) !== this.#sourceStamp;
      if (isUpgraded ? existsSync(this.path) : this.#verified[this.path] === this.#stamps) return;
      if (!(await this.#isSound())) {
        await this.#replace().catch((error: unknown) => {
          throw unwritable(this.#root, error);
        });
      }
      this.#verified[this.path] = this.#stamps;
    });
  }

  get #stamps(): string {
    return `${this.#sourceStamp} ${stampOf(this.path)}`;
  }

  async #isSound(): Promise<boolean> {
    const mayRun = (): boolean => canRun(this.path) || isOnNoexec(this.path);
    return (await haveSameBytes(this.#source, this.path).catch(() => false)) && mayRun();
  }

  async #replace(): Promise<void> {
    await makePrivateFolder(dirname(this.path));
    // Beside the builds and named like one, so that expiry finds it if this process dies now.
    const draft = join(this.#root, `${"0".repeat(16)}.${randomUUID()}`);
    try {
      await copyFile(this.#source, draft, constants.COPYFILE_FICLONE);
      await chmod(draft, 0o700);
      if (basename(this.path) === ADDON_FILE && isOnNoexec(draft)) {
        // No copy could be loaded from there. A live tree has loaded its own, and keeps it.
        await removeFile(draft);
        await symlink(this.#source, draft);
      }
      // Another host may have got there first, and Windows cannot replace a program that is running.
      await retryWhileBusy(async () => (await this.#isSound()) || rename(draft, this.path));
    } finally {
      await removeFile(draft);
    }
  }
}

/** The file's mode lets it run, and still it may not. */
export function isOnNoexec(path: string): boolean {
  return !canRun(path) && existsSync(path) && (statSync(path).mode & constants.S_IXUSR) !== 0;
}

function canRun(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

/** Changes whenever a file is written, replaced, or given another owner or mode. */
function stampOf(path: string): string | undefined {
  if (!existsSync(path)) return undefined;
  const { ino, size, ctimeMs } = statSync(path);
  return `${ino} ${size} ${ctimeMs}`;
}

async function haveSameBytes(first: string, second: string): Promise<boolean> {
  const [left, right] = [Buffer.alloc(CHUNK_BYTES), Buffer.alloc(CHUNK_BYTES)];
  const files = [];
  try {
    const leftFile = await open(first);
    files.push(leftFile);
    const rightFile = await open(second);
    files.push(rightFile);
    for (;;) {
      const [a, b] = await Promise.all([leftFile.read(left), rightFile.read(right)]);
      if (a.bytesRead !== b.bytesRead || !left.equals(right)) return false;
      if (a.bytesRead === 0) return true;
    }
  } finally {
    await Promise.all(files.map((file) => file.close()));
  }
}
