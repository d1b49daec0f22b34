/** Chooses between an agent's own home folder and the Gateway's, and gets the Gateway's ready. */
import { existsSync } from "node:fs";
import { cp, readdir, readFile } from "node:fs/promises";
import { homedir } from "node:os";
import { basename, join, resolve } from "node:path";
import writeFileAtomic from "write-file-atomic";
import type { Launch } from "../controller/index.ts";
import { canonical, makePrivateFolder } from "../leases/internal.ts";
import type { Home } from "./vendors.ts";

/**
 * A conversation goes on where it is, and a new one begins where the user has logged in, or else in
 * the Gateway's. Nothing is ever written to the user's own. Resolves to the variable to set, if any.
 */
export async function chooseHome(
  home: Home,
  gateways: string,
  { env, sessionId }: Launch,
): Promise<NodeJS.ProcessEnv> {
  const own = resolve(env[home.variable] || join(env.HOME ?? homedir(), home.own));
  if (canonical(own) === canonical(gateways)) return {};
  const key = home.login.keyVariables.map((name) => env[name]?.trim()).find(Boolean);
  const config = await readIfThere(join(own, home.config.file));
  const hasOwnLogin =
    existsSync(join(own, home.login.file)) || home.config.keyring.test(config ?? "");
  const hasGatewayLogin = key !== undefined || existsSync(join(gateways, home.login.file));
  const [inOwn, inGateways] = await Promise.all(
    [own, gateways].map((folder) => findTranscript(join(folder, home.transcripts), sessionId)),
  );

  if (inOwn && inGateways && hasOwnLogin && !hasGatewayLogin) return {};
  if (!inGateways && (hasOwnLogin || (inOwn && !hasGatewayLogin))) return {};

  await makePrivateFolder(gateways);
  if (inOwn && !inGateways) await copy(join(home.transcripts, inOwn), own, gateways);
  if (config !== undefined) await writePrivately(join(gateways, home.config.file), config);
  for (const name of home.settings) await copy(name, own, gateways);
  if (key !== undefined) await logIn(join(gateways, home.login.file), home.login.keyField, key);
  return { [home.variable]: gateways };
}

/** A login of another kind stays. */
async function logIn(path: string, keyField: string, key: string): Promise<void> {
  const stored = await readIfThere(path);
  const isOtherKind = stored?.trim() && !new RegExp(`"${keyField}"\\s*:\\s*"`).test(stored);
  if (!isOtherKind) await writePrivately(path, JSON.stringify({ [keyField]: key }));
}

async function findTranscript(folder: string, sessionId?: string): Promise<string | undefined> {
  if (!sessionId || !existsSync(folder)) return undefined;
  return (await readdir(folder, { recursive: true })).find((path) =>
    path.includes(`-${sessionId}.`),
  );
}

/** The agent keeps folders of its own among the user's, with a dot before their names. */
async function copy(name: string, from: string, to: string): Promise<void> {
  const source = join(from, name);
  const filter = (path: string): boolean =>
    existsSync(path) && (path === source || !basename(path).startsWith("."));
  if (!existsSync(source) || canonical(source) === canonical(join(to, name))) return;
  await cp(source, join(to, name), { recursive: true, dereference: true, filter });
}

function readIfThere(path: string): Promise<string | undefined> {
  return existsSync(path) ? readFile(path, "utf8") : Promise.resolve(undefined);
}

async function writePrivately(path: string, text: string): Promise<void> {
  if ((await readIfThere(path)) !== text) await writeFileAtomic(path, text, { mode: 0o600 });
}
