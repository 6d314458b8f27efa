import { describeSyncs, type ClusterSummary } from "../../model/deployment.ts";
import { count, formatCounts, printable } from "../../model/text.ts";
import { paint } from "../terminal.ts";
import { relative, styleOfState, tabulate, wrap, type Column } from "./layout.ts";

/** With more clusters than this, a terminal lists only the syncs that someone should look at. */
export const MOST_IN_FULL = 10;

const COLUMNS: Column<ClusterSummary>[] = [
  { title: "CLUSTER", text: ({ name }) => name, style: ({ attention }) => (attention > 0 ? "bold" : undefined) },
  { title: "STATE", text: ({ state }) => state, style: ({ state }) => styleOfState(state) },
  { title: "SYNCS", text: ({ syncs }) => String(syncs) },
  { title: "ATTENTION", text: ({ attention }) => String(attention) },
  { title: "MESSAGE", text: (it) => describeLoss(it) ?? formatCounts(it.phases) },
];

export function summaryTable(clusters: readonly ClusterSummary[], width: number): string[] {
  return tabulate(clusters, COLUMNS, width);
}

/** "Lost 5m ago. Cannot reach…" */
export function describeLoss({ outage }: Pick<ClusterSummary, "outage">): string | undefined {
  return outage && `Lost ${relative(outage.since)}. ${outage.message}`;
}

/** What stands above a cluster's syncs. */
export function clusterHeading(cluster: ClusterSummary, width: number): string[] {
  const { name, state } = cluster;
  const loss = describeLoss(cluster);
  return [
    `${paint("bold", printable(name))}  ${paint(styleOfState(state), state)}, ${describeSyncs(cluster)}`,
    ...(loss ? [wrap(printable(loss), width)] : []),
  ];
}

/** "300 clusters, 2 unreachable." */
export function clusterTally(clusters: readonly ClusterSummary[]): string {
  const lost = clusters.filter(({ outage }) => outage !== undefined);
  return `${count(clusters.length, "cluster")}${lost.length > 0 ? `, ${lost.length} unreachable` : ""}.`;
}

export function describeUnlisted(amount: number): string {
  return `Not listed: ${count(amount, "sync")}. See a cluster's with --cluster, or every cluster with --summary.`;
}
