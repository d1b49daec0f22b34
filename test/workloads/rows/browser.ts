import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { CHROMIUM } from "../../programs/debian.ts";
import { fixture } from "../../support/paths.ts";
import { until } from "../../support/wait.ts";
import { processesNaming } from "../../support/witness.ts";
import { bin, connectMcp, MODULES } from "../clients.ts";
import { UNDER_EDITORS_WRAPPER, UNDER_SUPERVISOR, UNDER_WRAPPER } from "../ways.ts";

/** A site on loopback whose `/login` sets a lasting cookie, and a profile to keep that in. */
async function openSite({ scene, beside }) {
  const server = createServer(({ url, headers }, response) => {
    if (url === "/login") response.setHeader("set-cookie", "user=tester; Max-Age=3600");
    response.end(`cookie: ${headers.cookie ?? "none"}`);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  scene.defer(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}`;
  // With this path in its command, a browser that is left is ended with the scene.
  const profile = join(scene.treeFolder, "profile");
  const visit = (path) => ["node", fixture("visit.mjs"), MODULES, CHROMIUM, profile, url + path];

  return {
    visit,
    mcpServer: [
      ...[bin("playwright-mcp"), "--headless", "--no-sandbox"],
      ...["--executable-path", CHROMIUM, "--user-data-dir", profile],
    ],
    logIn: { name: "browser_navigate", arguments: { url: `${url}/login` } },
    async nextVisit() {
      await until("the browser has gone", async () => !(await processesNaming(profile)).length);
      return (await beside(visit("/"))).stdout;
    },
  };
}

const LOGGED_IN = "cookie: user=tester";

export const BROWSER = [
  {
    name: "a Playwright script logs in, and Chromium's profile keeps the cookie",
    ways: [UNDER_WRAPPER],
    async run(desk) {
      const site = await openSite(desk);
      return { ...(await desk.run(site.visit("/login"))), next: await site.nextVisit() };
    },
    expected: { stdout: "cookie: none\n", status: 0, next: LOGGED_IN },
  },
  {
    name: "Playwright's MCP server logs in, and is stopped by its host",
    ways: [UNDER_SUPERVISOR],
    async run(desk) {
      const site = await openSite(desk);
      const server = await desk.start(site.mcpServer);
      const { isError = false } = await (await connectMcp(server)).callTool(site.logIn);
      await server.stop();
      return { isError, next: await site.nextVisit() };
    },
    expected: { isError: false, next: LOGGED_IN },
  },
  {
    name: "Playwright's MCP server logs in, and its host exits",
    ways: [UNDER_EDITORS_WRAPPER],
    async run(desk) {
      const site = await openSite(desk);
      const host = ["node", fixture("mcp-host.mjs"), JSON.stringify(site.logIn)];
      const { exitCode } = await desk.beside([...host, ...desk.front, ...site.mcpServer]);
      return { exitCode, next: await site.nextVisit() };
    },
    expected: { exitCode: 0, next: LOGGED_IN },
    todo: "the browser gets SIGTERM at once, and the cookie is lost",
  },
];
