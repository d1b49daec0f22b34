// Each test file, and each of the hundreds of hosts that they start, would compile ACPX anew.
import { enableCompileCache } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";

process.env.NODE_COMPILE_CACHE ??= join(tmpdir(), `acpx-lifecycle-tests-${process.getuid?.()}`);
enableCompileCache();
