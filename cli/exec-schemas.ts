/** Imported before any schema is built. `exec` uses each once or twice, so compiling one would not pay. */
import * as z from "zod";

z.config({ jitless: true });
