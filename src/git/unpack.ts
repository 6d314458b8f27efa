import { createHash } from "node:crypto";
import { pipeline } from "node:stream/promises";
import { setImmediate } from "node:timers/promises";
import { createInflate } from "node:zlib";
import { SyncError } from "../model/errors.ts";
import { formatBytes, LIMITS } from "../model/limits.ts";
import { applyDelta } from "./delta.ts";
import type { OpenFile } from "./file.ts";
import { Damaged, type GitObject, ID_BYTES, idOf, TooLarge, typeOfCode } from "./objects.ts";
import { entryAt, inflateEntry, type PackEntry } from "./pack.ts";
import type { SegmentWriter } from "./segment.ts";
import { codeOf } from "./source.ts";

const HEADER_BYTES = 12;
const UNPACKED_BYTES = 4 * LIMITS.fetchBytes;
const SLICE_MS = 8;

/** Moves a downloaded pack's objects into a segment. Deltas with no usable base are left out. */
export class Unpacker {
  /** Places in the output, by pack offset and by id. Reading a base from there saves walking its delta chain. */
  readonly #places = new Map<number | string, number>();
  #waiting: number[] = [];
  #bytes = 0;
  #pauseAtMs = 0;

  constructor(
    private readonly pack: OpenFile,
    private readonly output: SegmentWriter,
    private readonly readKnown: (id: string) => GitObject | undefined,
    private readonly signal: AbortSignal,
  ) {}

  /** Whether every object could be stored. */
  async run(): Promise<boolean> {
    try {
      let offset = HEADER_BYTES;
      for (let left = countObjects(this.pack); left > 0; left--) offset = await this.#take(offset);
      // A delta may come before its base.
      for (let before = Infinity; this.#waiting.length < before;) {
        before = this.#waiting.length;
        for (const waiting of this.#waiting.splice(0)) await this.#take(waiting);
      }
      return this.#waiting.length === 0;
    } catch (error) {
      if (/^(Z_|ERR_(BUFFER|OUT_OF))/.test(codeOf(error) ?? "")) throw new Damaged("an object does not inflate");
      throw error;
    }
  }

  /** Returns the next entry's offset. */
  async #take(offset: number): Promise<number> {
    if (performance.now() > this.#pauseAtMs) {
      await setImmediate(undefined, { signal: this.signal });
      this.#pauseAtMs = performance.now() + SLICE_MS;
    }
    const entry = entryAt(this.pack, offset);
    if (entry.size > LIMITS.fileBytes) return this.#skip(entry);
    const { data, end } = inflateEntry(this.pack, entry);
    const object = unlessTooLarge(() => this.#objectOf(entry, data));
    this.#count(object?.data.length ?? data.length);
    if (object) {
      const id = idOf(object);
      const place = this.output.add(id, object);
      this.#places.set(offset, place).set(id, place);
    } else this.#waiting.push(offset);
    return end;
  }

  #objectOf({ code, base }: PackEntry, data: Buffer): GitObject | undefined {
    if (base === undefined) return { type: typeOfCode(code), data };
    const place = this.#places.get(base);
    if (place !== undefined) return applyDelta(this.output.read(place), data);
    const known = typeof base === "string" ? this.readKnown(base) : undefined;
    return known && applyDelta(known, data);
  }

  /** A huge file fails only the syncs that read it, so its id is worked out without holding it. */
  async #skip({ code, size, base, start }: PackEntry): Promise<number> {
    this.#count(size);
    const digest = createHash("sha1").update(base === undefined ? `${typeOfCode(code)} ${size}\0` : "");
    const inflate = createInflate({ chunkSize: 64 * 1024 });
    const enough = new AbortController();
    void pipeline(this.pack.chunks(start), inflate, { signal: enough.signal }).catch(() => undefined);
    let seen = 0;
    for await (const chunk of inflate as AsyncIterable<Buffer>) {
      this.signal.throwIfAborted();
      if ((seen += chunk.length) > size) throw new Damaged("an object has the wrong size");
      digest.update(chunk);
    }
    enough.abort();
    if (base === undefined) this.output.addTooLarge(digest.digest("hex"));
    return start + inflate.bytesWritten;
  }

  #count(bytes: number): void {
    if ((this.#bytes += bytes) <= UNPACKED_BYTES) return;
    const limit = formatBytes(UNPACKED_BYTES);
    throw new SyncError("LimitExceeded", `The commit's files pass the limit of ${limit}. Use a smaller repository.`);
  }
}

function countObjects(file: OpenFile): number {
  const end = Math.max(HEADER_BYTES, file.size - ID_BYTES);
  const digest = createHash("sha1");
  for (const chunk of file.chunks(0, end)) digest.update(chunk);
  if (!digest.digest().equals(file.read(end, ID_BYTES))) throw new Damaged("the download is incomplete");
  return file.read(0, HEADER_BYTES).readUInt32BE(8);
}

function unlessTooLarge<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (error instanceof TooLarge) return undefined;
    throw error;
  }
}
