import { closeSync, fstatSync, openSync, readdirSync, readSync, writeFileSync } from "node:fs";
import { codeOf } from "./source.ts";

/**
 * An open file, which stays readable when `git gc` or another process deletes it. Calls are synchronous because a
 * read from the page cache costs a tenth of a trip through the thread pool.
 */
export class OpenFile {
  readonly #fd: number;
  size: number;

  constructor(
    readonly path: string,
    flags: "r" | "wx+" = "r",
  ) {
    this.#fd = openSync(path, flags, 0o600);
    this.size = fstatSync(this.#fd).size;
  }

  /** Shorter than `length` at the end of the file. */
  read(offset: number, length: number): Buffer {
    const bytes = Buffer.allocUnsafe(Math.max(0, Math.min(length, this.size - offset)));
    return bytes.subarray(0, readSync(this.#fd, bytes, 0, bytes.length, offset));
  }

  *chunks(start: number, end = this.size): Generator<Buffer> {
    const step = 64 * 1024;
    for (let at = start; at < end; at += step) yield this.read(at, Math.min(step, end - at));
  }

  append(bytes: Buffer): void {
    writeFileSync(this.#fd, bytes);
    this.size += bytes.length;
  }

  close(): void {
    closeSync(this.#fd);
  }
}

export function unlessMissing<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (["ENOENT", "ENOTDIR", "EISDIR"].includes(codeOf(error) ?? "")) return undefined;
    throw error;
  }
}

export function namesIn(folder: string): string[] {
  return unlessMissing(() => readdirSync(folder)) ?? [];
}

/** Closes and opens until `open` holds exactly those of `paths` that can be opened. */
export function keepOpen<T extends { close(): void }>(
  open: Map<string, T>,
  paths: readonly string[],
  openOne: (path: string) => T | undefined,
): void {
  for (const [path, item] of open) {
    if (paths.includes(path)) continue;
    open.delete(path);
    item.close();
  }
  for (const path of paths) {
    const item = open.get(path) ?? unlessMissing(() => openOne(path));
    if (item) open.set(path, item);
  }
}
