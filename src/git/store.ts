import { hash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { Errors, type PromiseFsClient } from "isomorphic-git";
import { codeOf, SyncError } from "../model/errors.ts";
import { formatBytes, LIMITS } from "../model/limits.ts";
import { printable } from "../model/text.ts";
import { type Read } from "./source.ts";

const IDLE_MS = 2000;
const FOLDER = { isDirectory: () => true };
const nothing = async (): Promise<undefined> => undefined;
const isFolder = async (): Promise<typeof FOLDER> => FOLDER;

/** A file system that is empty and forgets writes, except where `calls` says otherwise. */
export function thinFs(calls: Partial<PromiseFsClient["promises"]>): PromiseFsClient {
  const writes = { writeFile: nothing, unlink: nothing, mkdir: nothing, rmdir: nothing, symlink: nothing };
  const reads = { readFile: nothing, readlink: nothing, lstat: nothing, stat: isFolder, readdir: async () => [] };
  return { promises: { ...writes, ...reads, ...calls } };
}

// Small reads are synchronous, since a trip through the thread pool costs ten times as much. On every call,
// isomorphic-git probes `readFile` with no path.
const objectsFs = thinFs({
  readdir: async (path: string) => namesIn(path),
  readFile: async (path?: string) => (path && existsSync(path) ? readObjectFile(path) : undefined),
});

/** The objects of one Git folder. isomorphic-git's cache holds whole packs, so it is dropped when idle. */
export class Store {
  #cache = {};
  readonly #idle = setTimeout(() => (this.#cache = {}), IDLE_MS).unref();

  constructor(readonly gitdir: string) {}

  async read<T>(read: Read<T>): Promise<T> {
    try {
      return await read({ fs: objectsFs, gitdir: this.gitdir, cache: this.#cache });
    } catch (error) {
      if (isMissing(error)) throw error;
      // The cache would remember a damaged pack after its repair.
      this.#cache = {};
      if (!(error instanceof Errors.UnsafeFilepathError || String(error).includes("GitTree"))) throw error;
      const message = `The commit holds a folder that cannot be read. Rename or add anew: ${printable(String(error))}`;
      throw new SyncError("RepoUnsupported", message);
    } finally {
      this.#idle.refresh();
    }
  }
}

function readObjectFile(path: string): Buffer | Promise<Buffer> {
  const { size } = statSync(path);
  if (size > LIMITS.fetchBytes) {
    const message = `${printable(path)} passes the limit of ${formatBytes(LIMITS.fetchBytes)}. Use a shallow clone or a URL.`;
    throw new SyncError("LimitExceeded", message);
  }
  if (path.endsWith(".pack")) return readFile(path);
  const bytes = readFileSync(path);
  // isomorphic-git checks a pack but not its index, and a damaged index can lead to the wrong file.
  if (path.endsWith(".idx") && hash("sha1", bytes.subarray(0, -20)) !== bytes.subarray(-20).toString("hex"))
    throw new Error(`${path} is damaged`);
  return bytes;
}

export function isMissing(error: unknown): boolean {
  return error instanceof Errors.NotFoundError;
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
