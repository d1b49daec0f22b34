import { DEFAULT_AGENT_NAME, type AcpRuntimeDoctorReport } from "acpx/runtime";
import { errorMessage } from "../platform/errors.ts";
import type { Acpx } from "./acpx.ts";
import { toProbe } from "./purposes.ts";
import { startAgent } from "./start-agent.ts";
import { AgentTrees } from "./trees.ts";

/** Starts the probe agent, outside any session and the cap on them, and stops it again. */
export async function runDoctor(acpx: Acpx): Promise<AcpRuntimeDoctorReport> {
  const { host, options, cwd } = acpx;
  const name = options.probeAgent?.trim() || DEFAULT_AGENT_NAME;
  try {
    const { agent, opened: report } = await startAgent(acpx, {
      ...{ key: "acpx:doctor", signal: new AbortController().signal, ...toProbe(name) },
      takeLease: async (request) => new AgentTrees(host, await host.open(request), () => undefined),
    });
    await agent.trees.stop();
    return report;
  } catch (error) {
    const details = [`agent=${name}`, `cwd=${cwd}`, errorMessage(error)];
    const message = "embedded ACP runtime probe failed";
    return { ok: false, code: "ACP_BACKEND_UNAVAILABLE", message, details };
  }
}
