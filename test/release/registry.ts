import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

/**
 * A throwaway npm registry, in memory, for the packages whose names match `ours`. npm is sent on to
 * `upstream` for the others, and only to read.
 */
export async function startRegistry(ours, upstream) {
  const files = new Map();

  function store(path, { _attachments, ...packument }) {
    const [{ dist }] = Object.values(packument.versions);
    const [{ data }] = Object.values(_attachments);
    files.set(path, JSON.stringify(packument));
    files.set(pathOf(dist.tarball), Buffer.from(data, "base64"));
  }

  const server = createServer(async (request, response) => {
    const path = pathOf(request.url);
    if (request.method === "PUT") {
      store(path, await json(request));
      response.writeHead(201).end("{}");
    } else if (request.method === "GET" && !ours.test(path)) {
      response.writeHead(302, { location: upstream.replace(/\/$/, "") + request.url }).end();
    } else {
      response.writeHead(files.has(path) ? 200 : 404).end(files.get(path) ?? "{}");
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  return {
    url: `http://127.0.0.1:${server.address().port}/`,
    tarballOf(name) {
      const [{ dist }] = Object.values(JSON.parse(files.get(name)).versions);
      return files.get(pathOf(dist.tarball));
    },
    close: () => server.close().closeAllConnections(),
  };
}

function pathOf(url) {
  return decodeURIComponent(new URL(url, "http://localhost").pathname.slice(1));
}
