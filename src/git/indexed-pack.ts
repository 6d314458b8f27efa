import { LRUCache } from "lru-cache";
import { applyDelta } from "./delta.ts";
import { OpenFile } from "./file.ts";
import { Damaged, findId, type GitObject, ID_BYTES, typeOfCode } from "./objects.ts";
import { entryAt, inflateEntry } from "./pack.ts";

const INDEX_MAGIC = "ff744f6300000002";
const FANOUT_AT = 8;
const IDS_AT = FANOUT_AT + 256 * 4;
const LARGE_OFFSET = 0x8000_0000;
/** Git writes no longer chain, so a longer one is a loop. */
const LONGEST_CHAIN = 4095;

/** By pack and offset. Without it, each link of a delta chain would inflate all the links before it. */
const recent = new LRUCache<string, GitObject>({
  maxSize: 4 * 1024 * 1024,
  sizeCalculation: ({ data }) => data.length + 256,
});
let packsOpened = 0;

/** A pack and its version 2 index, both searched on disk, so that a long history costs no memory. */
export class IndexedPack {
  readonly #serial = packsOpened++;
  readonly #head: Buffer;

  constructor(
    private readonly index: OpenFile,
    private readonly pack: OpenFile,
  ) {
    this.#head = index.read(0, IDS_AT);
  }

  read(id: string): GitObject | undefined {
    const offset = this.#offsetOf(id);
    return offset === undefined ? undefined : this.#objectAt(offset, 0);
  }

  close(): void {
    this.index.close();
    this.pack.close();
  }

  #objectAt(offset: number | undefined, depth: number): GitObject {
    if (offset === undefined || depth > LONGEST_CHAIN) throw new Damaged("a delta has no base");
    const key = `${this.#serial} ${offset}`;
    const known = recent.get(key);
    if (known) return known;
    const entry = entryAt(this.pack, offset);
    const { data } = inflateEntry(this.pack, entry);
    const object =
      entry.base === undefined
        ? { type: typeOfCode(entry.code), data }
        : applyDelta(
            this.#objectAt(typeof entry.base === "string" ? this.#offsetOf(entry.base) : entry.base, depth + 1),
            data,
          );
    recent.set(key, object);
    return object;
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

export function openPack(indexPath: string): IndexedPack {
  const file = new OpenFile(indexPath.replace(/idx$/, "pack"));
  try {
    return new IndexedPack(new OpenFile(indexPath), file);
  } catch (error) {
    file.close();
    throw error;
  }
}
