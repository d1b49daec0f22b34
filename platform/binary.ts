/** How a built wrapper is laid out on this OS. */
export const BINARY_FILE = binaryFileOn(process.platform);
export const MANIFEST_FILE = "manifest.json";

export type BinaryManifest = { version: 1; platform: string; arch: string; buildHash: string };

export function fitsThisMachine({ platform, arch }: BinaryManifest): boolean {
  return platform === process.platform && arch === process.arch;
}

export function binaryFileOn(platform: string): string {
  return platform === "win32" ? "acpx-wrapper.exe" : "acpx-wrapper";
}
