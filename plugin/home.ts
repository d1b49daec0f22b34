/** Chooses between an agent's own home folder and the Gateway's, and gets the Gateway's ready. */
import { existsSync } from "node:fs";
import { readdir, readFile, rm } from "node:fs/promises";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import writeFileAtomic from "write-file-atomic";
import type { Launch } from "../controller/index.ts";
import { canonical, makePrivateFolder } from "../leases/internal.ts";
import { copy, removeCopies, updateCopies } from "./copies.ts";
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
  await updateCopies([home.config.file, ...home.settings], own, gateways);
  if (key !== undefined) await logIn(home, gateways, key);
  return { [home.variable]: gateways };
}

/** Takes out our login and the user's settings, which can hold keys too. The next launch puts them back. */
export async function clearHome(home: Home, gateways: string): Promise<void> {
  const path = join(gateways, home.login.file);
  if (isOwnLogin(home, await readIfThere(path))) await rm(path);
  await removeCopies(gateways);
}

/** A login that we did not write stays as it is, even if it has a key in it. */
async function logIn(home: Home, gateways: string, key: string): Promise<void> {
  const path = join(gateways, home.login.file);
  const [stored, login] = [await readIfThere(path), JSON.stringify({ [home.login.keyField]: key })];
  if (stored === login || (stored?.trim() && !isOwnLogin(home, stored))) return;
  await writeFileAtomic(path, login, { mode: 0o600 });
}

/** The agent's own logins have more fields, and are indented. */
function isOwnLogin({ login }: Home, text = ""): boolean {
  return new RegExp(`^\\{"${login.keyField}":"[^"]*"\\}$`).test(text);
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
