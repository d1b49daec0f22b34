import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

export function write(path, text) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text);
  return path;
}

/** A lease from a machine that nothing here can verify. */
export function foreignLease(stateDir, fields) {
  const wrapperRoot = join(stateDir, "wrappers");
  return {
    ...{ version: 1, gatewayInstanceId: "gateway", sessionKey: "key", state: "open" },
    ...{ wrapperRoot, wrapperPath: join(wrapperRoot, "build", "acpx-wrapper") },
    ...{ rootPid: 0, commandHash: "", startedAt: Date.now(), host: { pid: 2, birth: "1" } },
    realm: { machine: "far", boot: "far", namespace: "far" },
    ...fields,
  };
}

export function plantLease(stateDir, fields) {
  const folder = join(stateDir, "leases", fields.endedAt === undefined ? "" : "finished");
  const text = JSON.stringify(foreignLease(stateDir, fields));
  return write(join(folder, `${fields.leaseId}.json`), text);
}
