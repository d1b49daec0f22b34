// Fetches OpenClaw and packs this package, then runs the cases where they can reach no network
// and see no other process. The cases share one PID namespace with their Gateways, so a Gateway's
// death does not clear up for it.
// GATEWAY_CASES=operator runs only operator.cases.ts.
import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { execa } from "execa";
import { pack } from "../package/pack.ts";
import { installOpenClaw } from "../support/openclaw.ts";
import { inPackage } from "../support/paths.ts";
import { NEW_PID_NAMESPACE, unshare } from "../support/systems.ts";

const [program, ...flags] = process.platform === "linux" ? unshare("-n", ...NEW_PID_NAMESPACE) : [];

if (!program || (await execa(program, [...flags, "true"], { reject: false })).failed) {
  test("the plugin in a real Gateway", { skip: "needs Linux network and PID namespaces" });
} else {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "gateway-")));
  try {
    const inputs = [folder, await installOpenClaw(), await pack(inPackage(""), folder)];
    const init = ["perl", inPackage("test/plugin/init.pl")];
    for (const name of process.env.GATEWAY_CASES?.split(",") ?? ["gateway", "operator"]) {
      const cases = [
        process.execPath,
        "--import",
        "tsx",
        inPackage(`test/plugin/${name}.cases.ts`),
      ];
      // The cases report through this process's stdout, as if they were its own.
      const { failed } = await execa(program, [...flags, ...init, ...cases, ...inputs], {
        stdio: ["ignore", "inherit", "inherit"],
        reject: false,
        timeout: 30 * 60_000,
        killSignal: "SIGKILL",
      });
      if (failed) process.exitCode = 1;
    }
  } finally {
    rmSync(folder, { recursive: true, force: true, maxRetries: 10 });
  }
}
