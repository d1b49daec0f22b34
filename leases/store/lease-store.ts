import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import { removeFile, UNREADABLE, versioned, type StateFiles } from "./files.ts";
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
    const [unfinished, finished] = this.#pathsOf(lease.leaseId);
    await this.#files.write(isFinished(lease) ? finished : unfinished, lease);
    if (isFinished(lease)) await removeFile(unfinished);
  }

  /** For anyone but a lease's host. False if another process has finished or removed it. */
  async saveUnlessFinished(lease: AcpxProcessLease): Promise<boolean> {
    const [unfinished, finished] = this.#pathsOf(lease.leaseId);
    if (existsSync(finished)) await removeFile(unfinished);
    if (!existsSync(unfinished)) return false;
    await this.save(lease);
    return true;
  }

  async remove({ leaseId }: AcpxProcessLease): Promise<void> {
    for (const path of this.#pathsOf(leaseId).filter(existsSync)) await removeFile(path);
  }

  find(leaseId: string): AcpxProcessLease | undefined {
    const unfinished = this.#readOne(this.#pathsOf(leaseId)[0]);
    return this.#readOne(this.#pathsOf(leaseId)[1]) ?? unfinished;
  }

  /** The files of the leases to `skip` are not even read. */
  async unfinished(skip?: (leaseId: string) => boolean): Promise<AcpxProcessLease[]> {
    return (await this.#read(this.folder, skip)).filter((lease) => !isFinished(lease));
  }

  /** Oldest first. A lease that finishes meanwhile is read twice, and never missed. */
  async all(): Promise<AcpxProcessLease[]> {
    const leases = [...(await this.#read(this.folder)), ...(await this.#read(this.finishedFolder))];
    const byId = new Map(leases.map((lease) => [lease.leaseId, lease]));
    return [...byId.values()].sort((a, b) => a.startedAt - b.startedAt);
  }

  #readOne(path: string): AcpxProcessLease | undefined {
    const lease = this.#files.read(path, FORMAT);
    return lease === UNREADABLE ? undefined : lease;
  }

  async #read(folder: string, skip?: (leaseId: string) => boolean): Promise<AcpxProcessLease[]> {
    return [...(await this.#files.readFolder(folder, FORMAT, skip))].flatMap(([path, lease]) => {
      if (basename(path, ".json") === lease.leaseId) return lease;
      this.#files.reportUnreadable(path, "its name is not its lease id");
      return [];
    });
  }

  #pathsOf(leaseId: string): [unfinished: string, finished: string] {
    const name = `${leaseId}.json`;
    return [join(this.folder, name), join(this.finishedFolder, name)];
  }
}
