/** The last step of `npm run build`, for a Windows Node that was handed the rest of `dist/`. */
import { buildBinary, planForThisMachine } from "../../build/binary.ts";

await buildBinary("dist/wrapper/acpx-wrapper.cjs", planForThisMachine());
