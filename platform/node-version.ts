/** Call it first: an older Node would fail later, on some missing function. */
export function assertSupportedNode(): void {
  const [major = 0, minor = 0] = process.versions.node.split(".").map(Number);
  if (major > 22 || (major === 22 && minor >= 13)) return;
  throw new Error(`this is Node ${process.versions.node}. Run it on Node 22.13 or later.`);
}
