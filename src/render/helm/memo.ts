import { promisify } from "node:util";
import { brotliCompress, brotliDecompress, constants } from "node:zlib";
import { formatBytes, LIMITS } from "../../model/limits.ts";
import { overLimit } from "../failures.ts";
import type { Capabilities } from "./capabilities.ts";
import type { Lookup } from "./gateway.ts";
import type { Printed } from "./printed.ts";

/** One render of a chart, with what decided it, as it is saved in a Secret (saved-renders.ts). */
export interface ChartRender {
  /** A digest of the chart, its values and its release. */
  readonly inputs: string;
  /** The id of the cluster that it was rendered for. Undefined for the agent's own. */
  readonly cluster?: string | undefined;
  /** Undefined if the chart never asks about the cluster. */
  readonly capabilities: Capabilities | undefined;
  /** What its `crds/` define. They are among the capabilities from the first render on. */
  readonly ownApis?: readonly string[] | undefined;
  readonly hasTests?: true | undefined;
  /** Whether `lookup` read anything that the chart does not declare itself. */
  readonly looksOutside: boolean;
  /** The release that it was rendered as an upgrade of. Undefined for an install. */
  readonly upgrades?: string | undefined;
  /** Of the release. Undefined in what 0.1.0 has saved, as is `drawsRandom`. */
  readonly namespace?: string;
  readonly drawsRandom?: boolean;
  readonly versions?: Versions;
  /** See `helm.counterInVersion`. */
  readonly counter?: string | undefined;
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

export async function pack(memo: ChartRender, subject: string): Promise<Uint8Array> {
  const params = { [constants.BROTLI_PARAM_QUALITY]: 4 };
  const bytes = await promisify(brotliCompress)(JSON.stringify({ format: FORMAT, memo }), { params });
  if (bytes.length <= MAX_BYTES) return bytes;
  // All of its values are then hidden, which is better than not applying it.
  if (memo.standIn?.changes) return pack({ ...memo, standIn: { words: [] } }, subject);
  throw overLimit(subject, `${formatBytes(MAX_BYTES)} for a chart's compressed output`, "Split the chart");
}

/** Undefined for what is damaged or of another format, which costs one render. */
export async function unpack(bytes: Uint8Array | undefined): Promise<ChartRender | undefined> {
  try {
    const text = bytes && (await promisify(brotliDecompress)(bytes, { maxOutputLength: LIMITS.renderBytes }));
    const stored: { format?: number; memo?: ChartRender } = JSON.parse(text?.toString() ?? "{}");
    return stored.format === FORMAT ? stored.memo : undefined;
  } catch {
    return undefined;
  }
}

/** What a chart prints when it is given stand-ins for its secret inputs. */
export interface StandInOutput {
  /** Only the files that differ, with "" for one that is not printed. Absent if the chart does not render so. */
  readonly changes?: Printed | undefined;
  /** Whether that failure may pass, as a time-out does. */
  readonly retry?: boolean;
  /** The words of the real output that the chart's own text has. */
  readonly words: readonly string[];
}

/** The version that each range was resolved to, by its repository, chart and text. */
export type Versions = Readonly<Record<string, string>>;
