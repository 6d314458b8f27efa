const MIB = 1024 * 1024;

/** Past any of these a sync fails with `LimitExceeded`. */
export const LIMITS = {
  fileBytes: 32 * MIB,
  renderBytes: 256 * MIB,
  /** The status ConfigMap keeps up to 14 bytes for each, and cannot pass 1 MiB. */
  objects: 60_000,
  nesting: 200,
  /** Values that aliases may add to one file. */
  aliasNodes: 1_000_000,
  /** Any one file of a repository, read or not, since a fetch unpacks them all. */
  gitObjectBytes: 128 * MIB,
  fetchBytes: 512 * MIB,
} as const;

export function formatBytes(bytes: number): string {
  return `${Number((bytes / MIB).toFixed(1))} MiB`;
}
