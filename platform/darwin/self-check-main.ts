/** The child process of the self-check, where the code is not bundled. */
import { loadPlatform } from "../index.ts";

await loadPlatform();
