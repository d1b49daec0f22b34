// Runs in the guest, as root, for the tests outside it. One line of JSON asks, and one answers.
import { execFile } from "node:child_process";
import { once } from "node:events";
import { createReadStream, openSync, writeSync } from "node:fs";
import { connect } from "node:net";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { promisify } from "node:util";

const port = openSync(process.argv[2], "r+");
function send(message) {
  let bytes = Buffer.from(`${JSON.stringify(message)}\n`);
  while (bytes.length > 0) bytes = bytes.subarray(writeSync(port, bytes));
}

const methods = {
  sh: async (script) => (await promisify(execFile)("sh", ["-ec", script])).stdout.trim(),
  async call(path, request) {
    const socket = connect(path);
    await once(socket, "connect");
    socket.end(JSON.stringify(request));
    const { result, error } = JSON.parse(await text(socket));
    if (error !== undefined) throw new Error(error);
    return result;
  },
};

createInterface(createReadStream("", { fd: port })).on("line", async (line) => {
  const { id, method, args } = JSON.parse(line);
  try {
    send({ id, result: await methods[method](...args) });
  } catch (error) {
    send({ id, error: error.message });
  }
});
send({ id: "ready" });
