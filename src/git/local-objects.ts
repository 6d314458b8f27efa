import { readFileSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { inflateSync } from "node:zlib";
import { LIMITS } from "../model/limits.ts";
import { keepOpen, namesIn, OpenFile, unlessMissing } from "./file.ts";
import { Damaged, findId, type GitObject, ID_BYTES, idOf, OBJECT_TYPES, TooLarge } from "./objects.ts";
import { Pack } from "./pack.ts";
import { codeOf } from "./source.ts";

const INDEX_MAGIC = "ff744f6300000002";
const FANOUT_AT = 8;
const IDS_AT = FANOUT_AT + 256 * 4;
const LARGE_OFFSET = 0x8000_0000;

/** A pack and its version 2 index, both searched on disk, so that a long history costs no memory. */
class IndexedPack {
  readonly #pack: Pack;
  readonly #head: Buffer;

  constructor(
    private readonly index: OpenFile,
    file: OpenFile,
  ) {
    this.#head = index.read(0, IDS_AT);
    this.#pack = new Pack(file, (id) => this.#offsetOf(id));
  }

  read(id: string): GitObject | undefined {
    const offset = this.#offsetOf(id);
    return offset === undefined ? undefined : this.#pack.objectAt(offset);
  }

  close(): void {
    this.index.close();
    this.#pack.file.close();
  }

  #offsetOf(id: string): number | undefined {
    if (this.#head.toString("hex", 0, FANOUT_AT) !== INDEX_MAGIC) throw new Damaged("a pack index is not of version 2");
    const bytes = Buffer.from(id, "hex");
    const upTo = (first: number): number => (first < 0 ? 0 : this.#head.readUInt32BE(FANOUT_AT + 4 * first));
    const compare = (place: number): number => bytes.compare(this.index.read(IDS_AT + place * ID_BYTES, ID_BYTES));
    const place = findId(upTo(bytes.readUInt8() - 1), upTo(bytes.readUInt8()), compare);
    if (place === undefined) return undefined;
    const offsetsAt = IDS_AT + upTo(255) * (ID_BYTES + 4);
    const offset = this.index.read(offsetsAt + 4 * place, 4).readUInt32BE();
    if (offset < LARGE_OFFSET) return offset;
    return Number(this.index.read(offsetsAt + 4 * upTo(255) + 8 * (offset - LARGE_OFFSET), 8).readBigUInt64BE());
  }
}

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

function openPack(indexPath: string): IndexedPack {
  const file = new OpenFile(indexPath.replace(/idx$/, "pack"));
  try {
    return new IndexedPack(new OpenFile(indexPath), file);
  } catch (error) {
    file.close();
    throw error;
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
