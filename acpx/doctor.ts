import { DEFAULT_AGENT_NAME, type AcpRuntimeDoctorReport } from "acpx/runtime";
import { errorMessage } from "../platform/errors.ts";
import type { Acpx } from "./acpx.ts";
import type { Connection } from "./connection.ts";
import { startAgent } from "./start-agent.ts";

/** Starts the probe agent, outside any session and the cap on them, and stops it again. */
export async function runDoctor(acpx: Acpx): Promise<AcpRuntimeDoctorReport> {
  const agent = acpx.options.probeAgent?.trim() || DEFAULT_AGENT_NAME;
  let details: string[] | undefined;
  async function open(connection: Connection): Promise<void> {
    const report = await connection.runtime.doctor();
    if (!report.ok) throw new Error(report.details?.at(-1));
    // ACPX's probe stops at `initialize`, which an agent answers even with no login.
    await connection.launched.client.createSession();
    details = report.details?.map(connection.launched.hide);
  }
  try {
    const { trees } = await startAgent(acpx, { key: "acpx:doctor", agent, open });
    await trees.stop();
    return { ok: true, message: "embedded ACP runtime ready", details };
  } catch (error) {
    details = [`agent=${agent}`, `cwd=${acpx.cwd}`, errorMessage(error)];
    const message = "embedded ACP runtime probe failed";
    return { ok: false, code: "ACP_BACKEND_UNAVAILABLE", message, details };
  }
}
