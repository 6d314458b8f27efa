import { hash } from "node:crypto";
import { basename } from "node:path";
import type { OpenFile } from "./file.ts";
import { Damaged, findId, type GitObject, ID_BYTES, idOf, OBJECT_TYPES, TooLarge, typeOfCode } from "./objects.ts";

// A segment is one immutable cache file: uncompressed objects, a sorted index, then the index's length in 4 bytes.
// Its name starts with the index's digest. An index row is an id, a type code, a size and an offset.
const CODE_AT = ID_BYTES;
const SIZE_AT = CODE_AT + 1;
const OFFSET_AT = SIZE_AT + 4;
const ROW_BYTES = OFFSET_AT + 6;
const COMMIT = 1;
const TOO_LARGE = 0;

export class SegmentWriter {
  /** As Latin-1 strings, which sort as bytes do and are far smaller than buffers. */
  readonly #rows: string[] = [];
  readonly #row = Buffer.alloc(ROW_BYTES);
  #unwritten: Buffer[] = [];
  #size = 0;

  constructor(private readonly file: OpenFile) {}

  /** Returns the place by which `read` finds it. */
  add(id: string, { type, data }: GitObject): number {
    this.#addRow(id, OBJECT_TYPES.indexOf(type) + 1, data.length);
    this.#unwritten.push(data);
    this.#size += data.length;
    if (this.#size - this.file.size > 64 * 1024) this.#flush();
    return this.#rows.length - 1;
  }

  read(place: number): GitObject {
    const row = Buffer.from(this.#rows[place] ?? "", "latin1");
    if (row.readUIntBE(OFFSET_AT, 6) >= this.file.size) this.#flush();
    return objectOf(this.file, row);
  }

  addTooLarge(id: string): void {
    this.#addRow(id, TOO_LARGE, 0);
  }

  /** Returns the index's digest. */
  finish(): string {
    const index = Buffer.from(this.#rows.toSorted().join(""), "latin1");
    const length = Buffer.alloc(4);
    length.writeUInt32BE(index.length);
    this.#unwritten.push(index, length);
    this.#flush();
    return hash("sha1", index);
  }

  #addRow(id: string, code: number, size: number): void {
    this.#row.write(id, "hex");
    this.#row.writeUInt8(code, CODE_AT);
    this.#row.writeUInt32BE(size, SIZE_AT);
    this.#row.writeUIntBE(this.#size, OFFSET_AT, 6);
    this.#rows.push(this.#row.toString("latin1"));
  }

  #flush(): void {
    this.file.append(Buffer.concat(this.#unwritten));
    this.#unwritten = [];
  }
}

export class Segment {
  readonly #index: Buffer;
  readonly commits: string[] = [];

  constructor(readonly file: OpenFile) {
    const tail = file.read(Math.max(0, file.size - 4), 4);
    const length = tail.length === 4 ? tail.readUInt32BE() : Infinity;
    if (length > file.size - 4) throw new Damaged("a cache file is cut short");
    this.#index = file.read(file.size - 4 - length, length);
    if (!basename(file.path).startsWith(hash("sha1", this.#index))) throw new Damaged("a cache file has changed");
    for (let at = 0; at < length; at += ROW_BYTES) {
      if (this.#index[at + CODE_AT] === COMMIT) this.commits.push(this.#index.toString("hex", at, at + ID_BYTES));
    }
  }

  has(id: string): boolean {
    return this.#find(id) !== undefined;
  }

  read(id: string): GitObject | undefined {
    const row = this.#find(id);
    if (!row) return undefined;
    const object = objectOf(this.file, row);
    if (idOf(object) !== id) throw new Damaged("a cached object has changed");
    return object;
  }

  close(): void {
    this.file.close();
  }

  #find(id: string): Buffer | undefined {
    const bytes = Buffer.from(id, "hex");
    const place = findId(0, this.#index.length / ROW_BYTES, (at) => compareId(bytes, this.#index, at * ROW_BYTES));
    return place === undefined ? undefined : this.#index.subarray(place * ROW_BYTES);
  }
}

function objectOf(file: OpenFile, row: Buffer): GitObject {
  if (row[CODE_AT] === TOO_LARGE) throw new TooLarge();
  const data = file.read(row.readUIntBE(OFFSET_AT, 6), row.readUInt32BE(SIZE_AT));
  return { type: typeOfCode(row.readUInt8(CODE_AT)), data };
}

function compareId(id: Buffer, index: Buffer, at: number): number {
  return id.readUInt32BE() - index.readUInt32BE(at) || id.compare(index, at, at + ID_BYTES);
}
