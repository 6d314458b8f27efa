import { countBy, groupBy, sortBy } from "es-toolkit";
import type { Health } from "./health.ts";
import { count } from "./text.ts";

/** What one sync has put in its cluster, as `status` and the page compare it with other syncs. */
export interface Deployment {
  /** The sync's name, and the interpreted object that declares it. */
  readonly id: string;
  readonly object: string | undefined;
  readonly cluster: string;
  /** `unknown`: no agent is running to tell. */
  readonly contact: "reachable" | "unknown" | ClusterLoss;
  /** The viewer may not read its agent's Lease, so the phase and the health may be stale. */
  readonly isAgentUnknown: boolean;
  readonly phase: string;
  readonly health: Health | undefined;
  readonly needsAttention: boolean;
  readonly source: { readonly repo: string; readonly ref?: string | undefined; readonly path: string };
  readonly revision: string | undefined;
  readonly charts: readonly { readonly name: string; readonly version: string }[];
  /** The short ids of the revisions that changed something and were applied in whole, the newest first. */
  readonly releases: readonly string[];
  /** A revision that has been begun, and is not applied in whole. */
  readonly trying: string | undefined;
  readonly pin: string | undefined;
  readonly waiting: ShownWait | undefined;
  /** The syncs that a revision has to pass before it comes here. */
  readonly promoteFrom: readonly string[];
  /** Its place in a rollout. */
  readonly step: { readonly of: string; readonly index: number } | undefined;
}

export interface ShownWait {
  readonly reason: string;
  /** For a stage or a step: the revision that is on its way. */
  readonly revision: string | undefined;
  /** The sync that holds it up, or the first of them. */
  readonly sync: string | undefined;
  /** Set only if it is known to end then. */
  readonly until: string | undefined;
}

export interface ClusterLoss {
  readonly since: string;
  readonly reason: string;
  readonly message: string;
}

export interface ClusterSummary {
  readonly name: string;
  readonly state: "Reachable" | "Unreachable" | "Unknown";
  readonly outage: ClusterLoss | undefined;
  readonly syncs: number;
  readonly attention: number;
  readonly phases: Readonly<Record<string, number>>;
}

export const inNameOrder = new Intl.Collator("en", { numeric: true }).compare;

export const UNKNOWN_AGENT =
  "You may not read Leases, so nothing shows whether the agent runs. Phase and health are as it last reported them.";

export function lossOf({ contact }: Pick<Deployment, "contact">): ClusterLoss | undefined {
  return typeof contact === "string" ? undefined : contact;
}

export function healthOf(sync: Pick<Deployment, "contact" | "health">): Health | "Unknown" | undefined {
  return lossOf(sync) ? "Unknown" : sync.health;
}

/** Those that are lost first, and then those that need attention. */
export function clustersOf(all: readonly Deployment[]): ClusterSummary[] {
  const rank = ({ outage, attention }: ClusterSummary): number => (outage ? 0 : attention > 0 ? 1 : 2);
  return Array.from(byCluster(all), ([name, syncs]): ClusterSummary => {
    const [outage] = sortBy(
      syncs.flatMap((it) => lossOf(it) ?? []),
      ["since"],
    );
    const isSeen = syncs.some(({ contact }) => contact === "reachable");
    return {
      name,
      state: outage ? "Unreachable" : isSeen ? "Reachable" : "Unknown",
      outage,
      syncs: syncs.length,
      attention: syncs.filter(({ needsAttention }) => needsAttention).length,
      phases: countBy(syncs, ({ phase }) => phase),
    };
  }).toSorted((a, b) => rank(a) - rank(b) || inNameOrder(a.name, b.name));
}

export function byCluster<T extends Pick<Deployment, "cluster">>(all: readonly T[]): Map<string, T[]> {
  return new Map(Object.entries(groupBy(all, ({ cluster }) => `/${cluster}`)).map(([key, it]) => [key.slice(1), it]));
}

/** "12 syncs, 1 needs attention" */
export function describeSyncs({ syncs, attention }: Pick<ClusterSummary, "syncs" | "attention">): string {
  const needy = attention === 0 ? "" : `, ${attention} ${attention === 1 ? "needs" : "need"} attention`;
  return count(syncs, "sync") + needy;
}

/** "2 of the rollout agent, 25% at once" */
export function describeStep({
  of,
  index,
  atOnce,
}: {
  of: string;
  index: number;
  atOnce?: number | string | undefined;
}): string {
  return `${index} of the rollout ${of}${atOnce === undefined ? "" : `, ${atOnce} at once`}`;
}
