import { inflateSync } from "node:zlib";
import { LRUCache } from "lru-cache";
import { LIMITS } from "../model/limits.ts";
import { applyDelta, Cursor } from "./delta.ts";
import type { OpenFile } from "./file.ts";
import { Damaged, type GitObject, ID_BYTES, TooLarge, typeOfCode } from "./objects.ts";

export interface PackEntry {
  readonly code: number;
  readonly size: number;
  /** What a delta changes: an offset in the same pack, or an object id. */
  readonly base: number | string | undefined;
  /** Where the compressed bytes start. */
  readonly start: number;
}

const OFFSET_DELTA = 6;
const ID_DELTA = 7;
/** Git writes no longer chain, so a longer one is a loop. */
const LONGEST_CHAIN = 4095;

/**
 * Reads single objects from a pack on disk. isomorphic-git would hold the whole pack in memory, inflate in
 * JavaScript, and inflate an object of any size.
 */
export class Pack {
  /** Without it, each link of a delta chain would inflate all the links before it. */
  readonly #recent = new LRUCache<number, GitObject>({
    max: 256,
    maxSize: 4 * 1024 * 1024,
    sizeCalculation: ({ data }) => data.length + 1,
  });

  /** `locate` gives an object's offset in this pack, or the object if it is kept elsewhere. */
  constructor(
    readonly file: OpenFile,
    private readonly locate: (id: string) => number | GitObject | undefined,
  ) {}

  entryAt(offset: number): PackEntry {
    const cursor = new Cursor(this.file.read(offset, 32));
    const first = cursor.byte();
    const code = (first >> 4) & 0x07;
    const size = (first & 0x0f) + (first < 0x80 ? 0 : 0x10 * cursor.size());
    let base: PackEntry["base"];
    if (code === OFFSET_DELTA) base = offset - cursor.distance();
    if (code === ID_DELTA) base = cursor.take(ID_BYTES).toString("hex");
    return { code, size, base, start: offset + cursor.at };
  }

  inflate({ size, start }: PackEntry): { data: Buffer; end: number } {
    if (size > LIMITS.fileBytes) throw new TooLarge();
    // A pack does not record the compressed length. This is more than any real compressor needs.
    const compressed = this.file.read(start, size + (size >> 2) + 128);
    const options = { info: true, chunkSize: size + 64, maxOutputLength: size + 1 };
    // oxlint-disable-next-line typescript/no-unsafe-type-assertion -- Node's types leave out what `info` returns.
    const { buffer, engine } = inflateSync(compressed, options) as unknown as Inflated;
    if (buffer.length !== size) throw new Damaged("an object has the wrong size");
    return { data: buffer, end: start + engine.bytesWritten };
  }

  /** Undefined if it is a delta whose base is not at hand. `data` saves inflating the entry again. */
  objectAt(offset: number, entry = this.entryAt(offset), data = this.inflate(entry).data, depth = 0): Maybe {
    const object =
      entry.base === undefined ? { type: typeOfCode(entry.code), data } : this.#patch(entry.base, data, depth);
    if (object) this.#recent.set(offset, object);
    return object;
  }

  #patch(reference: number | string, delta: Buffer, depth: number): Maybe {
    if (depth > LONGEST_CHAIN) throw new Damaged("deltas form a loop");
    let base = typeof reference === "string" ? this.locate(reference) : reference;
    if (typeof base === "number") base = this.#recent.get(base) ?? this.objectAt(base, undefined, undefined, depth + 1);
    return base && { type: base.type, data: applyDelta(base.data, delta) };
  }
}

type Maybe = GitObject | undefined;

interface Inflated {
  readonly buffer: Buffer;
  readonly engine: { readonly bytesWritten: number };
}
