import { readFileSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { inflateSync } from "node:zlib";
import { LIMITS } from "../model/limits.ts";
import { keepOpen, namesIn, unlessMissing } from "./file.ts";
import { type IndexedPack, openPack } from "./indexed-pack.ts";
import { Damaged, type GitObject, idOf, OBJECT_TYPES, TooLarge } from "./objects.ts";
import { codeOf } from "./source.ts";

/** The object database of a repository on this machine. */
export class LocalObjects {
  readonly #packs = new Map<string, IndexedPack>();
  #folders: string[] = [];

  /** Catches up with `git gc`, which moves objects into new packs. */
  scan(objectsFolder: string): void {
    const folders = new Set([objectsFolder]);
    for (const folder of folders) for (const other of alternatesOf(folder)) folders.add(other);
    this.#folders = [...folders];
    const paths = this.#folders.flatMap((folder) =>
      namesIn(join(folder, "pack")).map((name) => join(folder, "pack", name)),
    );
    keepOpen(
      this.#packs,
      paths.filter((path) => path.endsWith(".idx")),
      openPack,
    );
  }

  read(id: string): GitObject | undefined {
    let object: GitObject | undefined;
    for (const pack of this.#packs.values()) object ??= pack.read(id);
    for (const folder of this.#folders) object ??= readLoose(join(folder, id.slice(0, 2), id.slice(2)));
    if (object && idOf(object) !== id) throw new Damaged(`object ${id} is damaged`);
    return object;
  }

  close(): void {
    keepOpen(this.#packs, [], openPack);
  }
}

function alternatesOf(folder: string): string[] {
  const lines = unlessMissing(() => readFileSync(join(folder, "info/alternates"), "utf8"))?.split("\n") ?? [];
  return lines.filter((line) => /^[^#]/.test(line)).map((line) => resolve(folder, line));
}

function readLoose(path: string): GitObject | undefined {
  const size = statSync(path, { throwIfNoEntry: false })?.size;
  if (size === undefined) return undefined;
  if (size > 2 * LIMITS.fileBytes) throw new TooLarge();
  const bytes = unlessMissing(() => inflateLoose(readFileSync(path)));
  if (!bytes) return undefined;
  const type = OBJECT_TYPES.find((name) => bytes.toString("latin1", 0, name.length) === name);
  if (!type) throw new Damaged(`${path} is damaged`);
  return { type, data: bytes.subarray(bytes.indexOf(0) + 1) };
}

function inflateLoose(compressed: Buffer): Buffer {
  try {
    return inflateSync(compressed, { chunkSize: 4 * compressed.length + 64, maxOutputLength: LIMITS.fileBytes + 32 });
  } catch (error) {
    throw codeOf(error) === "ERR_BUFFER_TOO_LARGE" ? new TooLarge() : error;
  }
}
