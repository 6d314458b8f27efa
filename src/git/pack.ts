import { inflateSync } from "node:zlib";
import { LIMITS } from "../model/limits.ts";
import { Cursor } from "./delta.ts";
import type { OpenFile } from "./file.ts";
import { Damaged, ID_BYTES, TooLarge } from "./objects.ts";

// Packs are read here, one entry at a time. isomorphic-git would hold a whole pack in memory, inflate in JavaScript,
// and inflate an object of any size.

export interface PackEntry {
  readonly code: number;
  readonly size: number;
  /** What a delta changes: an offset in the same pack, or an object id. */
  readonly base: number | string | undefined;
  /** Where the compressed bytes start. */
  readonly start: number;
}

interface Inflated {
  readonly buffer: Buffer;
  readonly engine: { readonly bytesWritten: number };
}

const OFFSET_DELTA = 6;
const ID_DELTA = 7;

export function entryAt(pack: OpenFile, offset: number): PackEntry {
  const cursor = new Cursor(pack.read(offset, 32));
  const first = cursor.byte();
  const code = (first >> 4) & 0x07;
  const size = (first & 0x0f) + (first < 0x80 ? 0 : 0x10 * cursor.size());
  let base: PackEntry["base"];
  if (code === OFFSET_DELTA) base = offset - cursor.distance();
  if (code === ID_DELTA) base = cursor.take(ID_BYTES).toString("hex");
  return { code, size, base, start: offset + cursor.at };
}

export function inflateEntry(pack: OpenFile, { size, start }: PackEntry): { data: Buffer; end: number } {
  if (size > LIMITS.fileBytes) throw new TooLarge();
  // A pack does not record the compressed length. This is more than any real compressor needs.
  const compressed = pack.read(start, size + (size >> 2) + 128);
  const options = { info: true, chunkSize: size + 64, maxOutputLength: size + 1 };
  // oxlint-disable-next-line typescript/no-unsafe-type-assertion -- Node's types leave out what `info` returns.
  const { buffer, engine } = inflateSync(compressed, options) as unknown as Inflated;
  if (buffer.length !== size) throw new Damaged("an object has the wrong size");
  return { data: buffer, end: start + engine.bytesWritten };
}
