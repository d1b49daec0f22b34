/** Each entry imports this first, since in a bundle its dependencies fail with errors of their own. */

if (!/\/not-bundled\.[jt]s(\?|#|$)/.test(import.meta.url)) {
  throw new Error(
    "acpx-lifecycle cannot run inside a bundle, because it starts programs from its own folder. " +
      "Mark it as external (for esbuild: --external:acpx-lifecycle), and install it beside the bundle.",
  );
}
