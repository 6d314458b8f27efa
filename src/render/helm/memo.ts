import { promisify } from "node:util";
import { brotliCompress, brotliDecompress, constants } from "node:zlib";
import type { Capabilities, Lookup } from "../../model/charts.ts";
import { formatBytes, LIMITS } from "../../model/limits.ts";
import { overLimit } from "../failures.ts";
import type { Versions } from "./ranges.ts";
import type { StandInOutput } from "./stand-in.ts";
import type { Printed } from "./steady.ts";

/** One render of a chart, with what decided it. */
export interface Memo {
  /** A digest of the chart, its values and its release. */
  readonly inputs: string;
  /** Undefined if the chart never asks about the cluster. */
  readonly capabilities: Capabilities | undefined;
  /** Whether `lookup` read anything that the chart does not declare itself. */
  readonly looksOutside: boolean;
  /** The release that it was rendered as an upgrade of. Undefined for an install. */
  readonly upgrades?: string | undefined;
  /** Of the release. Undefined in what 0.1.0 has saved, as is `drawsRandom`. */
  readonly namespace?: string;
  readonly drawsRandom?: boolean;
  readonly versions?: Versions;
  /** What the chart looks up by name, and has printed itself. */
  readonly created?: readonly Pick<Lookup, "kind" | "namespace" | "name">[] | undefined;
  readonly secrets: readonly string[];
  readonly printed: Printed;
  /** Null if the chart has no secret input. Undefined in what 0.1.0 has saved. */
  readonly standIn?: StandInOutput | null;
}

const FORMAT = 1;
/** The most that a Secret holds. Helm's own record of a release has the same limit. */
const MAX_BYTES = 1024 * 1024;

export async function pack(memo: Memo, subject: string): Promise<Uint8Array> {
  const params = { [constants.BROTLI_PARAM_QUALITY]: 4 };
  const bytes = await promisify(brotliCompress)(JSON.stringify({ format: FORMAT, memo }), { params });
  if (bytes.length <= MAX_BYTES) return bytes;
  // All of its values are then hidden, which is better than not applying it.
  if (memo.standIn?.changes) return pack({ ...memo, standIn: { words: [] } }, subject);
  throw overLimit(subject, `${formatBytes(MAX_BYTES)} for a chart's compressed output`, "Split the chart");
}

/** Undefined for what is damaged or of another format, which costs one render. */
export async function unpack(bytes: Uint8Array | undefined): Promise<Memo | undefined> {
  try {
    const text = bytes && (await promisify(brotliDecompress)(bytes, { maxOutputLength: LIMITS.renderBytes }));
    const stored: { format?: number; memo?: Memo } = JSON.parse(text?.toString() ?? "{}");
    return stored.format === FORMAT ? stored.memo : undefined;
  } catch {
    return undefined;
  }
}
