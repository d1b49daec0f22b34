import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { CHROMIUM } from "../../programs/debian.ts";
import { fixture } from "../../support/paths.ts";
import { until } from "../../support/wait.ts";
import { processesNaming } from "../../support/witness.ts";
import { bin, connectMcp, MODULES } from "../clients.ts";
import { openDisplay } from "../leftovers.ts";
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

/** A script starts a browser in its own group, and exits. The page asks again and again while it lives. */
async function leaveBrowser({ scene, start, options, write }, line) {
  let visits = 0;
  const server = createServer((_, response) => {
    visits++;
    response.setHeader("content-type", "text/html");
    response.end("<script>setInterval(() => fetch('/'), 100)</script>");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  scene.defer(() => server.close().closeAllConnections());
  await openDisplay({ scene, options });
  // The sandbox of the tests leaves no room for Chromium's.
  const flags = "--no-sandbox --disable-gpu --no-first-run --disable-background-networking";
  options.env.BROWSER = write("browser", `#!/bin/sh\nexec ${CHROMIUM} ${flags} "$@"\n`, 0o755);

  const url = `http://127.0.0.1:${server.address().port}/?${scene.treeFolder}`;
  const program = await start(["sh", "-c", `${line} >/dev/null 2>&1 & read line`, url]);
  await until("the page is open", () => visits > 3, 120_000);
  await program.stop();
  if ((await processesNaming(url)).length === 0) return { lives: false };
  const before = visits;
  return { lives: await until("the page is still open", () => visits > before + 3) };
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
    ways: [UNDER_EDITORS_WRAPPER, UNDER_SUPERVISOR],
    async run(desk) {
      const site = await openSite(desk);
      const host = ["node", fixture("mcp-host.mjs"), JSON.stringify(site.logIn), desk.stateDir];
      const { exitCode } = await desk.beside([...host, ...desk.front, ...site.mcpServer]);
      return { exitCode, next: await site.nextVisit() };
    },
    expected: { exitCode: 0, next: LOGGED_IN },
  },
  {
    name: "Playwright's MCP server logs in, and its client closes",
    ways: [UNDER_SUPERVISOR],
    async run(desk) {
      const site = await openSite(desk);
      const [command, ...args] = site.mcpServer;
      const client = new Client({ name: "test", version: "1.0.0" });
      await client.connect(desk.transport({ command, args, ...desk.options }));
      const { isError = false } = await client.callTool(site.logIn);
      await client.close();
      return { isError, next: await site.nextVisit() };
    },
    expected: { isError: false, next: LOGGED_IN },
  },
  {
    name: "xdg-open starts the user's browser",
    ways: [UNDER_WRAPPER, UNDER_SUPERVISOR],
    run: (desk) => leaveBrowser(desk, 'xdg-open "$0"'),
    expected: { lives: true },
  },
  ...Object.entries({
    "as Flatpak's is":
      "XDG_CONFIG_HOME=~/.var/app/org.chromium.Chromium/config bwrap --dev-bind / / --proc /proc --unshare-pid",
    "below a shell that is its first process": `unshare -rpf --mount-proc --kill-child sh -c '"$@"; :' sh`,
  }).map(([how, sandbox]) => ({
    name: `the user's browser is in a pid namespace, ${how}`,
    ways: [UNDER_WRAPPER, UNDER_SUPERVISOR],
    run: (desk) => leaveBrowser(desk, `${sandbox} "$BROWSER" "$0"`),
    expected: { lives: true },
  })),
  ...Object.entries({
    "a headless browser": '"$BROWSER" --headless --remote-debugging-port=0',
    "a browser with a profile of its own": '"$BROWSER" --user-data-dir="$PWD/profile"',
    "a browser with a temporary home": 'HOME=$(mktemp -d) "$BROWSER"',
  }).map(([name, browser]) => ({
    name: `${name} is left behind`,
    ways: [UNDER_WRAPPER],
    run: (desk) => leaveBrowser(desk, `${browser} "$0"`),
    intended: { name: "it is stopped", fields: { lives: false } },
  })),
];
