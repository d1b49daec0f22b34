import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fixture } from "./paths.ts";
import { until } from "./wait.ts";

/** A real server for a scene's tree to start. */
export function devServer({ treeFolder }) {
  const read = (name) =>
    existsSync(join(treeFolder, name)) && readFileSync(join(treeFolder, name), "utf8");
  const port = async () => Number(await until("the server listens", () => read("port")));
  return {
    command: [process.execPath, fixture("web-server.mjs"), treeFolder],
    port,
    signals: () => read("server.log"),
    async assertUntouched() {
      assert.equal(await (await fetch(`http://127.0.0.1:${await port()}`)).text(), "alive");
      assert.equal(read("server.log"), "");
    },
  };
}
