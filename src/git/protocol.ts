import { Damaged } from "./objects.ts";

// The two requests of gitprotocol-v2(5) that isomorphic-git cannot make: a listing of several prefixes, and a fetch
// by commit id that needs no listing of its own.
const FLUSH = "0000";
const DELIMITER = "0001";
const PACK_BAND = 1;
const ERROR_BAND = 3;

/** The server's own words. */
export class Refusal extends Error {}

function encode(lines: readonly string[]): Buffer {
  const framed = lines.map((line) =>
    line === FLUSH || line === DELIMITER
      ? line
      : `${(Buffer.byteLength(line) + 5).toString(16).padStart(4, "0")}${line}\n`,
  );
  return Buffer.from(framed.join(""));
}

export function listRequest(prefixes: readonly string[]): Buffer {
  return encode(["command=ls-refs", DELIMITER, "peel", ...prefixes.map((prefix) => `ref-prefix ${prefix}`), FLUSH]);
}

/** At depth 1, Git leaves out the files of the `known` commits only if it may send a thin pack. */
export function fetchRequest(version: number, commitId: string, known: readonly string[]): Buffer {
  const features = ["thin-pack", "ofs-delta", "no-progress"];
  const depth = [...known.map((id) => `shallow ${id}`), "deepen 1"];
  const haves = [...known.map((id) => `have ${id}`), "done"];
  return version === 2
    ? encode(["command=fetch", DELIMITER, ...features, `want ${commitId}`, ...depth, ...haves, FLUSH])
    : encode([`want ${commitId} side-band-64k shallow ${features.join(" ")}`, ...depth, FLUSH, ...haves]);
}

export async function receivePack(response: AsyncIterable<Buffer>, write: (bytes: Buffer) => void): Promise<void> {
  for await (const packet of packets(response)) {
    if (packet[0] === PACK_BAND) write(packet.subarray(1));
    else if (packet[0] === ERROR_BAND) throw new Refusal(packet.toString("utf8", 1));
    else throwIfRefusal(packet);
  }
}

export function throwIfRefusal(packet: Buffer): void {
  if (packet.toString("latin1", 0, 4) === "ERR ") throw new Refusal(packet.toString("utf8", 4));
}

export function isComplete(response: Buffer): boolean {
  return response.subarray(-4).toString("latin1") === FLUSH;
}

async function* packets(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let rest: Buffer = Buffer.alloc(0);
  for await (const chunk of chunks) {
    rest = rest.length === 0 ? chunk : Buffer.concat([rest, chunk]);
    while (rest.length >= 4) {
      const length = Math.max(4, Number(`0x${rest.toString("latin1", 0, 4)}`));
      if (Number.isNaN(length)) throw new Damaged("the answer is not in Git's protocol");
      if (length > rest.length) break;
      yield rest.subarray(4, length);
      rest = rest.subarray(length);
    }
  }
}
