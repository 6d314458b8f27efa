import { hash } from "node:crypto";
import { SyncError } from "../model/errors.ts";
import { formatBytes, LIMITS } from "../model/limits.ts";
import type { TreeEntry } from "../model/source.ts";

/** In the order of their codes in a pack, which start at 1. */
export const OBJECT_TYPES = ["commit", "tree", "blob", "tag"] as const;
export const ID_BYTES = 20;

export interface GitObject {
  readonly type: (typeof OBJECT_TYPES)[number];
  readonly data: Buffer;
}

/** Bytes that Git cannot have written. */
export class Damaged extends Error {}

export class TooLarge extends SyncError {
  constructor() {
    const limit = formatBytes(LIMITS.fileBytes);
    super("LimitExceeded", `A file in the commit is larger than the limit of ${limit}. Split it or exclude it.`);
  }
}

export function typeOfCode(code: number): GitObject["type"] {
  const type = OBJECT_TYPES[code - 1];
  if (!type) throw new Damaged(`unknown object type ${code}`);
  return type;
}

export function idOf({ type, data }: GitObject): string {
  return hash("sha1", Buffer.concat([Buffer.from(`${type} ${data.length}\0`), data]));
}

/** Binary search. `compare` is negative where the wanted id sorts before the one at `place`. */
export function findId(start: number, end: number, compare: (place: number) => number): number | undefined {
  if (start >= end) return undefined;
  const middle = (start + end) >>> 1;
  const order = compare(middle);
  if (order === 0) return middle;
  return order < 0 ? findId(start, middle, compare) : findId(middle + 1, end, compare);
}

const TYPE_BY_MODE: Record<number, TreeEntry["type"]> = { 0o04: "folder", 0o12: "link", 0o16: "submodule" };

export function parseTree(data: Buffer): Map<string, TreeEntry> {
  const entries = new Map<string, TreeEntry>();
  for (let at = 0; at < data.length;) {
    const space = data.indexOf(0x20, at);
    const idAt = data.indexOf(0, at) + 1;
    if (space < 0 || idAt <= space || idAt + ID_BYTES > data.length) {
      throw new SyncError("RepoUnsupported", "The commit holds a malformed folder. Run `git fsck` on the repository.");
    }
    const type = TYPE_BY_MODE[Number.parseInt(data.toString("latin1", at, space), 8) >> 12] ?? "file";
    at = idAt + ID_BYTES;
    entries.set(data.toString("utf8", space + 1, idAt - 1), { type, id: data.toString("hex", idAt, at) });
  }
  return entries;
}

/** A commit's tree, or what a tag names: both are on the first line. */
export function targetOf({ data }: GitObject): string {
  const start = data.indexOf(0x20) + 1;
  return data.toString("latin1", start, start + 2 * ID_BYTES);
}

export function subjectOf({ data }: GitObject): string {
  const start = data.indexOf("\n\n");
  const message = start < 0 ? "" : data.toString("utf8", start, start + 1024);
  return message.trim().split(/\r?\n/, 1).join("");
}
