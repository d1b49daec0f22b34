/** What Node cannot do about signals, or not safely. */
import { constants } from "node:os";
import { call, tryKoffi } from "./koffi.ts";

const SIG_IGN = 1;
const REAL_TIME = { first: 34, count: 31 };
/** Room for libuv's opaque `uv_signal_t`. */
const HANDLE_BYTES = 256;

/** Unlike a listener that does nothing, this is passed on to a child. It needs the addon. */
export function ignoreSignal(signal: number): void {
  call("long signal(int, long)", signal, SIG_IGN);
}

/** Does nothing without the addon, or on Windows. */
export function catchRareSignals(listener: () => void, except: readonly number[] = []): void {
  const koffi = process.platform === "win32" ? undefined : tryKoffi();
  if (!koffi) return;
  const { SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP } = constants.signals;
  const faults = [SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP];
  const count = process.platform === "linux" ? REAL_TIME.count : 0;
  const realTime = Array.from({ length: count }, (_, index) => REAL_TIME.first + index);

  const node = koffi.load(null);
  const loop: unknown = node.func("void *uv_default_loop()")();
  const init = node.func("int uv_signal_init(void *, void *)");
  const listen = node.func("int uv_signal_start(void *, void *, int)");
  const listenOnce = node.func("int uv_signal_start_oneshot(void *, void *, int)");
  const callback = koffi.register(onSignal, koffi.pointer(koffi.proto("void", ["void *", "int"])));

  // A true fault comes again as soon as its handler returns, and must then be fatal.
  function start(handle: unknown, signal: number): void {
    (faults.includes(signal) ? listenOnce : listen)(handle, callback, signal);
  }
  function onSignal(handle: unknown, signal: number): void {
    setImmediate(start, handle, signal);
    listener();
  }

  for (const signal of [...faults, ...realTime].filter((each) => !except.includes(each))) {
    const handle: unknown = koffi.alloc("char", HANDLE_BYTES);
    init(loop, handle);
    start(handle, signal);
  }
}
