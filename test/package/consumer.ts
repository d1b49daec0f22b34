import {
  createLifecycleController,
  wrapperBinaryPath,
  type AcpxProcessLease,
} from "acpx-lifecycle";
import { canSeeSessionRow, createAgentToAgentPolicy } from "acpx-lifecycle/visibility";

const controller = await createLifecycleController({
  stateDir: "state",
  permissionMode: "deny-all",
});
const leases: AcpxProcessLease[] = await controller.listLeases();
await controller.shutdown();

const visible: boolean = canSeeSessionRow({
  row: { key: "agent:codex:acp:1", agentId: "codex", spawnedBy: "agent:main:main" },
  requesterSessionKey: "agent:main:main",
  visibility: "tree",
  a2aPolicy: createAgentToAgentPolicy({ enabled: false }),
});

export const misuse = () =>
  // @ts-expect-error ACPX's own types came along, and did not turn into `any`.
  controller.ensureSession({ sessionKey: "a", agent: "b", mode: "never" });

console.log(JSON.stringify({ leases, visible, wrapperBinaryPath }));
