/** Chooses between an agent's own home folder and the Gateway's, and gets the Gateway's ready. */
import { existsSync } from "node:fs";
import { readdir, readFile, rm } from "node:fs/promises";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import writeFileAtomic from "write-file-atomic";
import type { Launch } from "../controller/index.ts";
import { canonical, makePrivateFolder } from "../leases/internal.ts";
import { copy, removeCopies, updateCopies } from "./copies.ts";
import { PLUGIN_ID } from "./names.ts";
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
  const key = keyIn(home, env);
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
  await updateCopies([home.config.file, ...home.settings], own, gateways);
  if (key !== undefined) await logIn(home, gateways, key);
  return { [home.variable]: gateways };
}

/** Takes out our login, and the copies and the cache, which can hold keys too. The next launch puts them back. */
export async function clearHome(home: Home, gateways: string): Promise<void> {
  const path = join(gateways, home.login.file);
  if (isOwnLogin(home, await readIfThere(path), keyIn(home, process.env))) await rm(path);
  await removeCopies(gateways);
  await rm(join(gateways, home.cache), { recursive: true, force: true });
}

/** A login that we did not write stays as it is, even if it has a key in it. */
async function logIn(home: Home, gateways: string, key: string): Promise<void> {
  const path = join(gateways, home.login.file);
  const login = JSON.stringify({ [home.login.keyField]: key, [PLUGIN_ID]: { version: 1 } });
  const stored = await readIfThere(path);
  if (stored === login || (stored?.trim() && !isOwnLogin(home, stored, key))) return;
  await writeFileAtomic(path, login, { mode: 0o600 });
}

/** Ours has our name in it. One from an earlier release has not, and is known by holding nothing but the Gateway's own key. */
function isOwnLogin({ login }: Home, text = "", key?: string): boolean {
  return (
    text.includes(`"${PLUGIN_ID}":`) ||
    (!!key && text === JSON.stringify({ [login.keyField]: key }))
  );
}

function keyIn({ login }: Home, env: NodeJS.ProcessEnv): string | undefined {
  return login.keyVariables.map((name) => env[name]?.trim()).find(Boolean);
}

async function findTranscript(folder: string, sessionId?: string): Promise<string | undefined> {
  if (!sessionId || !existsSync(folder)) return undefined;
  return (await readdir(folder, { recursive: true })).find((path) =>
    path.includes(`-${sessionId}.`),
  );
}

function readIfThere(path: string): Promise<string | undefined> {
  return existsSync(path) ? readFile(path, "utf8") : Promise.resolve(undefined);
}
