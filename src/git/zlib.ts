import { deflateSync, inflateSync, type ZlibOptions } from "node:zlib";
import { codeOf, SyncError } from "../model/errors.ts";
import { formatBytes, LIMITS } from "../model/limits.ts";

interface Inflated {
  readonly buffer: Buffer;
  readonly engine: { readonly bytesWritten: number };
}

/** Small chunks come from Node's shared pool. */
const CHUNK_BYTES = 512;
const OPTIONS: ZlibOptions = { info: true, chunkSize: CHUNK_BYTES, maxOutputLength: LIMITS.gitObjectBytes };

function inflateBounded(bytes: Uint8Array): Inflated {
  try {
    // oxlint-disable-next-line typescript/no-unsafe-type-assertion -- Node's types do not know of `info`
    return inflateSync(bytes, OPTIONS) as unknown as Inflated;
  } catch (cause) {
    if (codeOf(cause) !== "ERR_BUFFER_TOO_LARGE") throw cause;
    const message = `The repository holds a file past the limit of ${formatBytes(LIMITS.gitObjectBytes)}. Move it to Git LFS or to another repository.`;
    throw new SyncError("LimitExceeded", message, { cause });
  }
}

class Inflate {
  readonly strm = { avail_in: 0 };
  result: Buffer | undefined;

  /** isomorphic-git hands over the whole rest of the pack, and reads back how much of it is left. */
  push(bytes: Uint8Array): boolean {
    const { buffer, engine } = inflateBounded(bytes);
    this.result = buffer;
    this.strm.avail_in = bytes.length - engine.bytesWritten;
    return true;
  }
}

// The bundle gives these to isomorphic-git in place of pako, which allocates 100 KB for each object and has no bound.
const inflate = (bytes: Uint8Array): Buffer => inflateBounded(bytes).buffer;
export { deflateSync as deflate, inflate, Inflate };
