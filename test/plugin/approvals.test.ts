import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { createController } from "../../controller/index.ts";
import { createSecretHider, describeAction } from "../../plugin/approval-text.ts";
import { createScene } from "../support/scene.ts";
import { say, session } from "../support/sessions.ts";
import { UNIX } from "../support/systems.ts";

const OPTIONS = ["allow_always", "allow_once", "reject_once"].map((kind) => ({
  kind,
  optionId: kind,
  name: kind,
}));
const permission = (toolCall) => [
  "session/request_permission",
  { toolCall: { toolCallId: "1", ...toolCall }, options: OPTIONS },
];

/** `request` has the agent make its requests in one turn, and resolves to how each was answered. */
async function setUp(t, answer) {
  const scene = createScene(t);
  const asked = [];
  const askPermission = async (action) => (asked.push(action.command ?? action.files[0]), answer);
  const options = scene.options({
    terminal: true,
    nonInteractivePermissions: "fail",
    lateOutputMs: 0,
  });
  const prepareLaunch = async (launch) => ({ ...launch, askPermission });
  const { controller, replaceOptions } = await createController(options, { prepareLaunch });
  scene.defer(() => controller.shutdown());
  const handle = await controller.ensureSession(session());
  const file = join(scene.folder, "note");
  return {
    ...{ asked, file },
    write: ["fs/write_text_file", { path: file, content: "written" }],
    setMode: (permissionMode) => replaceOptions({ ...options, permissionMode }),
    async request(...requests) {
      const answers = JSON.parse(
        await say(controller.runtime, handle, `ask ${JSON.stringify(requests)}`),
      );
      return answers.map(({ result, error }) =>
        error ? "refused" : (result.outcome?.optionId ?? "done"),
      );
    },
  };
}

describe("what permissionMode does not allow", { ...UNIX, concurrency: 2 }, () => {
  const run = ["terminal/create", { command: "true" }];

  test("is asked for once, however it comes, and a read is not", async (t) => {
    const { request, write, asked, file } = await setUp(t, true);
    const edit = permission({ kind: "edit", locations: [{ path: file }] });
    const execute = permission({ kind: "execute", rawInput: { command: "true" } });
    assert.deepEqual(await request(permission({ kind: "read" }), edit, write, execute, run), [
      ...["allow_once", "allow_once", "done", "allow_once", "done"],
    ]);
    assert.deepEqual(asked.splice(0), [file, "true"]);

    await request(edit);
    assert.deepEqual(await request(write, run), ["done", "done"]);
    assert.deepEqual(asked, [file, file, "true"], "an approval does not outlast its turn");
  });

  test("is refused with no harm to the turn", async (t) => {
    const { request, write, file } = await setUp(t, false);
    const answers = await request(permission({ kind: "edit" }), write, run);
    assert.deepEqual([answers, existsSync(file)], [["reject_once", "refused", "refused"], false]);
  });

  test("fails the turn if there is nobody to ask", async (t) => {
    const { request, write } = await setUp(t, undefined);
    for (const each of [permission({ kind: "edit" }), write, run]) {
      await assert.rejects(request(each), /nobody could give/);
    }
  });

  test("follows a change of mode at once, and under deny-all is never asked for", async (t) => {
    const { request, write, asked, setMode } = await setUp(t, true);
    await setMode("deny-all");
    assert.deepEqual(await request(permission({ kind: "edit" }), write, run), [
      "reject_once",
      "refused",
      "refused",
    ]);
    await setMode("approve-all");
    assert.deepEqual([await request(write), asked], [["done"], []]);
  });
});

test("a prompt shows what cannot be seen, hides what must not be, and fits", () => {
  const launch = {
    ...{
      key: "agent:a:acp:1",
      agent: "a",
      env: { DB: "postgres://me:hunter2-x@db/x", EDITOR: "nano-editor" },
    },
    mcpServers: [{ env: [{ name: "API_KEY", value: "of-a-server" }] }],
  };
  const textOf = (action) =>
    describeAction({ files: [], ...action }, launch, createSecretHider(launch)).description;
  assert.equal(
    textOf({ kind: "execute", folder: "/w", command: "nano-editor hunter2-x of-a-server\r\u202E" }),
    "Session: agent:a:acp:1\nFolder: /w\nCommand: nano-editor … …\\u{d}\\u{202e}",
  );
  assert.match(
    textOf({ kind: "other", title: "send", input: { to: "all" } }),
    /Tool: send\n\{"to":"all"\}$/,
  );
  for (const command of ["😀".repeat(400), `a${"😀".repeat(400)}`, "\t".repeat(100)]) {
    const text = textOf({ kind: "execute", command });
    assert.ok(
      text.length <= 512 && text.isWellFormed() && text.endsWith("more characters.)"),
      text,
    );
  }
});
