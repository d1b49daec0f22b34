import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { delimiter, join } from "node:path";
import { execa } from "execa";
import { errorMessage } from "../platform/errors.ts";

/** The arguments with which each tool gives a file an ad-hoc signature. */
const SIGNERS = { codesign: ["--force", "--sign", "-"], ldid: ["-Cadhoc", "-S"] };

/** Injection voids Node's own signature, and macOS kills an unsigned binary as it starts. */
export async function signForMacOS(binary: string, mustBeSigned: boolean): Promise<void> {
  try {
    const [tool, args] = findSigner();
    await execa(tool, [...args, binary]);
  } catch (cause) {
    const problem = `${binary} is unsigned, so macOS may refuse it. ${errorMessage(cause)}`;
    if (mustBeSigned) {
      await rm(binary);
      throw new Error(problem, { cause });
    }
    console.warn(problem);
  }
}

export function findSigner(): [string, string[]] {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const signer = Object.entries(SIGNERS).find(([tool]) =>
    folders.some((folder) => existsSync(join(folder, tool))),
  );
  if (signer) return signer;
  throw new Error("Nothing here can sign for macOS. Build on a Mac, or put ldid on the PATH.");
}
