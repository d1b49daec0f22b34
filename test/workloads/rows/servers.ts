import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { bin, connectLsp, connectMcp, MODULES } from "../clients.ts";
import { UNDER_EDITORS_WRAPPER, UNDER_SUPERVISOR } from "../ways.ts";

const ways = [UNDER_EDITORS_WRAPPER, UNDER_SUPERVISOR];
const SOURCE = "export const answer = 6 * 7;\nconsole.log(answer);\n";

export const SERVERS = [
  {
    name: "the filesystem MCP server writes a file, and ends with its input",
    ways,
    async run(desk) {
      const server = await desk.start([bin("mcp-server-filesystem"), desk.cwd]);
      const client = await connectMcp(server);
      const call = (name, input) =>
        client.callTool({ name, arguments: { path: join(desk.cwd, "note"), ...input } });
      const { tools } = await client.listTools();
      await call("write_file", { content: "héllo\n" });
      const read = (await call("read_text_file")).content[0].text;
      return { tools, read, status: await server.stop(), files: desk.files() };
    },
    expected: { read: "héllo\n", status: 0, files: { note: "héllo\n" } },
  },
  {
    name: "the TypeScript language server answers through its tsserver, and exits when asked",
    ways,
    async run(desk) {
      const textDocument = { uri: pathToFileURL(desk.write("main.ts", SOURCE)).href };
      const server = await desk.start([bin("typescript-language-server"), "--stdio"]);
      const lsp = connectLsp(server);
      const { capabilities } = await lsp.sendRequest("initialize", {
        // A server checks on its editor by this pid, which is not its parent's under us.
        processId: process.pid,
        rootUri: pathToFileURL(desk.cwd).href,
        capabilities: {},
        initializationOptions: {
          disableAutomaticTypingAcquisition: true,
          tsserver: { path: join(MODULES, "typescript/lib"), useSyntaxServer: "never" },
        },
      });
      await lsp.sendNotification("initialized", {});
      await lsp.sendNotification("textDocument/didOpen", {
        textDocument: { ...textDocument, languageId: "typescript", version: 1, text: SOURCE },
      });
      const position = { line: 1, character: 14 };
      const { contents } = await lsp.sendRequest("textDocument/hover", { textDocument, position });
      await lsp.sendRequest("shutdown");
      await lsp.sendNotification("exit");
      const status = await server.exited;
      lsp.dispose();
      return { capabilities, hover: /const .*/.exec(contents.value)[0], status };
    },
    expected: { hover: "const answer: number", status: 0 },
  },
];
