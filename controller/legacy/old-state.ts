import { existsSync, readFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { z } from "zod";
import { UNREADABLE, type StateFiles } from "../../leases/store/files.ts";
import { instanceIdSchema } from "../../leases/store/instance-id.ts";
import { canonical } from "../../leases/store/state-dir.ts";
import type { Settings } from "../options.ts";
import { readEntries } from "./database.ts";

const oldLeaseSchema = z.object({
  leaseId: z.string().min(1),
  gatewayInstanceId: z.string().min(1),
  sessionKey: z.string(),
  wrapperRoot: z.string(),
  state: z.enum(["open", "closing"]),
});
const wrappedLeaseSchema = z.object({ lease: oldLeaseSchema }).transform(({ lease }) => lease);
const LEASE_FILE = {
  schema: z.object({ version: z.literal(1), leases: z.array(z.unknown()) }),
  maxBytes: 64 * 1024 * 1024,
};

export type OldLease = z.infer<typeof oldLeaseSchema>;

/** Read only: the files stay as they are, so that the older release can be put back. */
export type OldState = {
  wrapperRoot: string;
  instanceId?: string;
  /** The unfinished ones. */
  leases: OldLease[];
};

export async function readOldState(files: StateFiles, settings: Settings): Promise<OldState> {
  const root = gatewayStateDirOf(settings);
  const wrapperRoot = canonical(join(root, "acpx"));
  const entries = await readEntries(files, join(root, "state", "openclaw.sqlite"));
  const file = files.read(join(wrapperRoot, "process-leases.json"), LEASE_FILE);

  const current = entries.find(
    ({ namespace, key }) => namespace === "gateway-instance" && key === "current",
  );
  const stored = [
    ...entries.filter(({ namespace }) => namespace === "process-leases").map(({ value }) => value),
    ...(file === UNREADABLE ? [] : (file?.leases ?? [])),
  ];
  return {
    wrapperRoot,
    instanceId:
      z.object({ instanceId: instanceIdSchema }).safeParse(current?.value).data?.instanceId ??
      readIdFile(files, join(root, "gateway-instance-id")),
    leases: stored.flatMap(
      (value) => oldLeaseSchema.or(wrappedLeaseSchema).safeParse(value).data ?? [],
    ),
  };
}

/** By the name that it was given, since `acpx` may be a link. */
function gatewayStateDirOf(settings: Settings): string {
  const stateDir = resolve(settings.stateDir);
  return settings.gatewayStateDir ?? (basename(stateDir) === "acpx" ? dirname(stateDir) : stateDir);
}

function readIdFile(files: StateFiles, path: string): string | undefined {
  if (!existsSync(path)) return undefined;
  try {
    return instanceIdSchema.parse(readFileSync(path, "utf8").trim());
  } catch (error) {
    files.reportUnreadable(path, error);
    return undefined;
  }
}
