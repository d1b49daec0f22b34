import { rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { versioned, type StateFiles } from "./files.ts";
import { isFinished, leaseSchema, type AcpxProcessLease } from "./lease.ts";

const FORMAT = versioned<AcpxProcessLease>(leaseSchema.required({ realm: true, host: true }));

/** One file per lease. Finished ones move to a subfolder, so that no clean-up has to read them. */
export class LeaseStore {
  readonly folder: string;
  readonly finishedFolder: string;
  readonly #files: StateFiles;

  constructor(folder: string, files: StateFiles) {
    this.folder = folder;
    this.finishedFolder = join(folder, "finished");
    this.#files = files;
  }

  async save(lease: AcpxProcessLease): Promise<void> {
    await this.#files.write(this.#pathOf(lease), lease);
    if (isFinished(lease)) await rm(join(this.folder, fileName(lease)), { force: true });
  }

  async remove(lease: AcpxProcessLease): Promise<void> {
    for (const folder of [this.folder, this.finishedFolder]) {
      await rm(join(folder, fileName(lease)), { force: true });
    }
  }

  async unfinished(): Promise<AcpxProcessLease[]> {
    return (await this.#read(this.folder)).filter((lease) => !isFinished(lease));
  }

  /** Oldest first. A lease that finishes meanwhile is read twice, and never missed. */
  async all(): Promise<AcpxProcessLease[]> {
    const leases = [...(await this.#read(this.folder)), ...(await this.#read(this.finishedFolder))];
    const byId = new Map(leases.map((lease) => [lease.leaseId, lease]));
    return [...byId.values()].sort((a, b) => a.startedAt - b.startedAt);
  }

  async #read(folder: string): Promise<AcpxProcessLease[]> {
    return [...(await this.#files.readFolder(folder, FORMAT))].flatMap(([path, lease]) => {
      if (basename(path) === fileName(lease)) return lease;
      this.#files.reportUnreadable(path, "its name is not its lease id");
      return [];
    });
  }

  #pathOf(lease: AcpxProcessLease): string {
    return join(isFinished(lease) ? this.finishedFolder : this.folder, fileName(lease));
  }
}

function fileName({ leaseId }: AcpxProcessLease): string {
  return `${leaseId}.json`;
}
