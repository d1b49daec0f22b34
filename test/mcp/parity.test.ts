/** Each behaviour of the SDK's own transport, in both of its versions, beside ours. */
import assert from "node:assert/strict";
import { closeSync, existsSync, openSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { describe, test } from "node:test";
import { Client as Client2, SdkError } from "@modelcontextprotocol/client";
import { StdioClientTransport as Transport2 } from "@modelcontextprotocol/client/stdio";
import { StdioClientTransport as Transport1 } from "@modelcontextprotocol/sdk/client/stdio.js";
import { SupervisedStdioTransport } from "acpx-lifecycle/mcp";
import { fixture } from "../support/paths.ts";
import { createScene } from "../support/scene.ts";
import { UNIX } from "../support/systems.ts";
import { until } from "../support/wait.ts";

const PING = { jsonrpc: "2.0", id: 1, method: "ping" };
const NOTE = '{"jsonrpc":"2.0","method":"note"}';
const outcomeOf = (promise) =>
  promise.then(
    () => "done",
    (error) => error.code ?? "failed",
  );

/** Starts a script, and notes what the transport tells its client. */
async function start(create, script, parameters) {
  const transport = create({ command: "sh", args: ["-c", script], ...parameters });
  const seen = [];
  transport.onmessage = ({ method }) => seen.push(method);
  transport.onerror = (error) => seen.push(error.code ?? error.name);
  const closed = new Promise((resolve) => (transport.onclose = () => resolve(seen.push("closed"))));
  await transport.start();
  return {
    transport,
    seen,
    closed,
    hears: (what) => until(`it has heard ${what}`, () => seen.includes(what)),
  };
}

const CASES = {
  async "a server has 1.75 s to save after the end of input"(create, cwd) {
    const { transport } = await start(create, "cat; sleep 1.75; touch saved", { cwd });
    await transport.close();
    return existsSync(join(cwd, "saved"));
  },
  async "a server has 1.5 s to save after SIGTERM"(create, cwd) {
    const script = `exec perl -e '$SIG{TERM} = sub { select undef, undef, undef, 1.5; open F, ">saved"; exit }; $| = 1; print q(${NOTE}), "\\n"; sleep 100'`;
    const { transport, hears, closed } = await start(create, script, { cwd });
    await hears("note");
    await Promise.all([transport.close(), closed]);
    return existsSync(join(cwd, "saved"));
  },
  async "what a server says as it closes is heard, and nothing can be sent then"(create) {
    const { transport, seen } = await start(create, `cat; echo '${NOTE}'`);
    const closing = transport.close();
    const during = [transport.pid, await transport.send(PING).catch(({ message }) => message)];
    await closing;
    await transport.close();
    return [during, seen];
  },
  async "what a launcher's child says after the launcher's exit is heard"(create) {
    const { seen, closed } = await start(create, `(sleep 0.3; echo '${NOTE}') &`);
    await closed;
    return seen;
  },
  async "it cannot be started twice, but again after a close"(create) {
    const transport = create({ command: "cat" });
    await transport.close();
    const before = await transport.send(PING).catch(({ message }) => message);
    await transport.start();
    const twice = await transport.start().catch(({ message }) => /already started/.test(message));
    await transport.close();
    await transport.start();
    const echo = new Promise((resolve) => (transport.onmessage = resolve));
    await transport.send(PING);
    const seen = [before, twice, await echo, typeof transport.pid, transport.stderr];
    await transport.close();
    return seen;
  },
  async "a missing command is an error, and then a close"(create) {
    const transport = create({ command: "no-such-server" });
    const seen = [];
    transport.onerror = ({ code, errno, syscall, path }) => seen.push([code, errno, syscall, path]);
    const closed = new Promise((resolve) => (transport.onclose = resolve));
    return [await outcomeOf(transport.start()), await closed, seen];
  },
  async "a write to a server that has closed its input is an error"(create) {
    const { transport, hears } = await start(create, `exec <&-; echo '${NOTE}'; exec sleep 1`);
    await hears("note");
    void transport.send(PING);
    return hears("EPIPE");
  },
  async "a message that is too long is an error, and closes it"(create) {
    const { seen, closed } = await start(create, `printf '%0200d' 0; cat`, { maxBufferSize: 100 });
    await closed;
    return seen;
  },
  async "stderr goes to a pipe or a descriptor, and numbers in a config become text"(create, cwd) {
    const fd = openSync(join(cwd, "log"), "w");
    const script = 'echo "$PORT $0 ${PWD##*/}" >&2';
    const parameters = { args: ["-c", script, 7], env: { PORT: 3000 }, cwd };
    await (
      await start(create, script, { ...parameters, stderr: fd })
    ).closed;
    closeSync(fd);
    const { transport } = await start(create, script, { ...parameters, stderr: "pipe" });
    return [readFileSync(join(cwd, "log"), "utf8"), await text(transport.stderr)];
  },
};

async function connect2(create, server, versionNegotiation, env) {
  const client = new Client2({ name: "two", version: "1.0.0" }, { versionNegotiation });
  await client.connect(create({ command: process.execPath, args: server, env, stderr: "ignore" }));
  return client;
}
const stateful = (cwd) => [fixture("mcp-stateful.mjs"), join(cwd, "log")];
const describeError = (error) => [error instanceof SdkError, error.code];
async function eraOf(connecting) {
  const client = await connecting;
  const seen = [client.getProtocolEra(), (await client.listTools()).tools[0].name];
  await client.close();
  return seen;
}

const CASES_2 = {
  "it negotiates the newer protocol": (create) =>
    eraOf(connect2(create, [fixture("mcp-modern.mjs")], { mode: "auto" })),
  "it falls back for a server that exits at the question": (create, cwd) =>
    eraOf(connect2(create, stateful(cwd), { mode: "auto" }, { STRICT: "1" })),
  "a pinned version that the server lacks is its error": (create, cwd) =>
    connect2(create, stateful(cwd), { mode: { pin: "2026-07-28" } }, { STRICT: "1" }).catch(
      describeError,
    ),
  async "a crash fails the call with the SDK's error"(create, cwd) {
    const client = await connect2(create, stateful(cwd));
    const { transport } = client;
    const failure = await client.callTool({ name: "crash" }).catch(describeError);
    await until("it has closed", () => !client.transport);
    return [failure, await transport.send(PING).catch(describeError)];
  },
};

for (const [title, Transport, cases] of [
  ["1", Transport1, CASES],
  ["2", Transport2, CASES_2],
]) {
  describe(`as with version ${title} of the SDK`, { ...UNIX, concurrency: 2 }, () => {
    for (const [name, run] of Object.entries(cases)) {
      test(name, async (t) => {
        const [theirs, ours] = [createScene(t), createScene(t)];
        const supervisor = await ours.supervisor({ graceMs: undefined });
        const [expected, actual] = await Promise.all([
          run((parameters) => new Transport(parameters), theirs.folder),
          run(
            (parameters) => new SupervisedStdioTransport({ supervisor, ...parameters }),
            ours.folder,
          ),
        ]);
        assert.ok(expected);
        assert.deepEqual(actual, expected);
      });
    }
  });
}
