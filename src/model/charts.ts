import type { JsonObject } from "./json.ts";

/** What a chart sees as `.Capabilities`. */
export interface Capabilities {
  readonly version: { readonly major: string; readonly minor: string; readonly gitVersion: string };
  /** Sorted, each as `apps/v1/Deployment` or `v1/Pod`. */
  readonly apis: readonly string[];
}

/** Helm's way to the cluster, for one render. */
export interface Gateway {
  /** It is the credential, so it must appear in no output and on no command line. */
  readonly url: string;
  /** What `lookup` has asked for, by API path. Undefined for what does not exist. */
  readonly lookups: ReadonlyMap<string, JsonObject | undefined>;
}

/** A chart's output, as it has to be saved before any of it is applied. */
export interface SavedRender {
  /** Tells the charts of one sync apart. */
  readonly chart: string;
  readonly bytes: Uint8Array;
}

/** The cluster, as one sync's charts use it. */
export interface ChartCluster {
  /** Changes whenever `capabilities` or `saved` may answer otherwise. */
  version(): Promise<string>;
  /** Those of the `known` APIs that discovery cannot vouch against still count as served. */
  capabilities(known: readonly string[]): Promise<Capabilities>;
  /** From now on, a change of the capabilities wakes the sync. */
  follow(): void;
  withGateway<T>(capabilities: Capabilities, work: (gateway: Gateway) => Promise<T>): Promise<T>;
  saved(chart: string, fresh: boolean): Promise<Uint8Array | undefined>;
}

export function parseApi(api: string): { group: string; version: string; kind: string } {
  const [kind = "", version = "", group = ""] = api.split("/").toReversed();
  return { group, version, kind };
}
