/**
 * Gives the bridges the variables that their agent is not given. They cannot go in a server's `env`,
 * which an agent may put on a command line, for every user of the machine to read.
 */
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { socketPathFor } from "../platform/socket.ts";

const VARIABLE = "ACPX_LIFECYCLE_HANDOVER";
const FETCH = `import { connect } from "node:net"; import { json } from "node:stream/consumers";
  const socket = connect(process.env.${VARIABLE}); socket.write("?");
  Object.assign(process.env, await json(socket));`;

export type Handover = {
  /** What a Node program needs to get them before it starts. */
  nodeArguments: string[];
  variable: { name: string; value: string };
  close(): Promise<void>;
};

/** Serves them on a socket that only this user can reach. */
export async function openHandover(read: () => NodeJS.ProcessEnv): Promise<Handover> {
  const folder = await mkdtemp(join(tmpdir(), "acpx-"));
  const path = socketPathFor(folder);
  // Any user may read a named pipe, so a client has to write first.
  const server = createServer((socket) =>
    socket.on("error", () => undefined).once("data", () => socket.end(JSON.stringify(read()))),
  );
  await once(server.listen(path).unref(), "listening");
  return {
    nodeArguments: ["--import", `data:text/javascript;base64,${btoa(FETCH)}`],
    variable: { name: VARIABLE, value: path },
    async close() {
      server.close();
      await rm(folder, { recursive: true, force: true });
    },
  };
}
