import { LIMITS } from "../model/limits.ts";
import { Damaged, type GitObject, TooLarge } from "./objects.ts";

/** Reads the variable-length numbers of gitformat-pack(5). */
export class Cursor {
  at = 0;

  constructor(readonly bytes: Buffer) {}

  byte(): number {
    const byte = this.bytes[this.at++];
    if (byte === undefined) throw new Damaged("an object ends early");
    return byte;
  }

  size(): number {
    const byte = this.byte();
    return byte < 0x80 ? byte : (byte & 0x7f) + 0x80 * this.size();
  }

  distance(sum = 0): number {
    const byte = this.byte();
    return byte < 0x80 ? sum + byte : this.distance((sum + (byte & 0x7f) + 1) * 0x80);
  }

  /** A little-endian number of which only the bytes named by `mask` are stored. */
  sparse(mask: number): number {
    return mask === 0 ? 0 : (mask & 1 ? this.byte() : 0) + 0x100 * this.sparse(mask >> 1);
  }

  take(length: number): Buffer {
    return this.bytes.subarray(this.at, (this.at += length));
  }
}

export function applyDelta({ type, data: base }: GitObject, delta: Buffer): GitObject {
  const cursor = new Cursor(delta);
  if (cursor.size() !== base.length) throw new Damaged("a delta does not fit its base");
  const size = cursor.size();
  if (size > LIMITS.fileBytes) throw new TooLarge();
  const result = Buffer.allocUnsafe(size);
  let filled = 0;
  while (cursor.at < delta.length) filled += nextPiece(cursor, base).copy(result, filled);
  if (filled !== size) throw new Damaged("a delta ends early");
  return { type, data: result };
}

function nextPiece(cursor: Cursor, base: Buffer): Buffer {
  const op = cursor.byte();
  if (op < 0x80) return cursor.take(op);
  const start = cursor.sparse(op & 0x0f);
  return base.subarray(start, start + (cursor.sparse((op >> 4) & 0x07) || 0x10000));
}
