import { createGunzip } from "node:zlib";
import { formatBytes, LIMITS } from "../../model/limits.ts";
import { failure } from "../failures.ts";

/** A gzip archive's content in pieces, since a small one can hold more than the memory does. */
export async function* unzip(bytes: Uint8Array, file: string): AsyncGenerator<Buffer, void> {
  const problem = `this is not a gzip archive of up to ${formatBytes(LIMITS.renderBytes)}. Package it again.`;
  const pieces: AsyncIterable<Buffer> = createGunzip({ chunkSize: 256 * 1024 }).end(bytes);
  let total = 0;
  try {
    for await (const piece of pieces) {
      if ((total += piece.length) > LIMITS.renderBytes) throw new RangeError(problem);
      yield piece;
    }
  } catch {
    throw failure("RenderFailed", file, problem);
  }
}
