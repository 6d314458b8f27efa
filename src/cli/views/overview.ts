import { compact, countBy, groupBy } from "es-toolkit";
import { branches, urgentFirst, type Branch, type Kinship } from "../../model/branches.ts";
import { clustersOf, type ClusterSummary } from "../../model/deployment.ts";
import { describeRelease, formatCharts, type Lag } from "../../model/revision.ts";
import { shortId } from "../../model/source.ts";
import { withTimes } from "../../model/phrase.ts";
import { count } from "../../model/text.ts";
import type { Report } from "../../state/report.ts";
import { describeHeld, describeUnhealthy, describeWithheld } from "../../status/headline.ts";
import { clusterOf, contactOf, deploymentOf } from "../../steer/deployment.ts";
import { namedAs, typedName } from "../../steer/names.ts";
import { gistOf } from "../../steer/notices/notices.ts";
import { lookupIn, readableText } from "../../steer/readable.ts";
import type { SyncView } from "../../steer/view.ts";
import { paint } from "../terminal.ts";
import { clusterHeading, clusterTally, describeUnlisted, MOST_IN_FULL } from "./clusters.ts";
import { age, styleOfState, tabulate, wrap, type Column } from "./layout.ts";
import { plain } from "./notices.ts";

const COLUMNS: Column<SyncView>[] = [
  { title: "PHASE", text: ({ headline }) => headline.phase, style: ({ headline }) => styleOfState(headline.phase) },
  {
    title: "HEALTH",
    text: (view) => (isLost(view) ? "Unknown" : view.health),
    style: ({ health }) => styleOfState(health),
  },
  { title: "COMMIT", text: ({ report }) => report.revision && shortId(report.revision), worth: 3 },
  { title: "APPLIED", text: ({ report }) => age(report.times.applied), worth: 2 },
];
const AGENT: Column<SyncView> = { title: "AGENT", text: ({ agent }) => agent.state, worth: 1 };
/** It comes after the columns that a script may count on with one cluster. */
const CLUSTER: Column<SyncView> = { title: "CLUSTER", text: clusterOf };
const INDENT = "  ";

const KINSHIP: Kinship<SyncView> = { nameOf: ({ name }) => name, parentOf: ({ report }) => report.parent };

/** As `overview` lists them: each followed by the syncs that its objects declare, or by those of them in its cluster. */
export function inTreeOrder(views: readonly SyncView[], isByCluster = false): Branch<SyncView>[] {
  if (isByCluster) return groupsOf(views).flatMap((it) => inTreeOrder(it.views));
  return branches(
    urgentFirst(views, KINSHIP, (it) => it.needsAttention),
    KINSHIP,
  );
}

function groupsOf(views: readonly SyncView[]): { cluster: ClusterSummary; views: SyncView[] }[] {
  const groups = groupBy(views, (it) => `/${clusterOf(it)}`);
  return clustersOf(views.map(deploymentOf)).map((cluster) => ({ cluster, views: groups[`/${cluster.name}`] ?? [] }));
}

/** For a terminal: each cluster's syncs under a heading. Among many clusters, only the worst are shown. */
export function groupedOverview(views: readonly SyncView[], width: number): string[] {
  const all = groupsOf(views);
  const isNotable = (view: SyncView): boolean =>
    !isLost(view) && (view.needsAttention || view.headline.phase !== "Synced" || view.health !== "Healthy");
  const groups = all
    .map((it) => ({ ...it, rows: inTreeOrder(all.length > MOST_IN_FULL ? it.views.filter(isNotable) : it.views) }))
    .filter(({ cluster, rows }) => cluster.outage ?? rows.length > 0)
    .slice(0, MOST_IN_FULL);
  const rows = groups.flatMap((it) => it.rows);
  const [titles = "", ...lines] = tableOf(rows, views, width - INDENT.length, [], true).map((it) => INDENT + it);
  const clusters = all.map(({ cluster }) => cluster);
  return [
    ...(rows.length > 0 ? [titles] : []),
    ...groups.flatMap((it) => [...clusterHeading(it.cluster, width), ...lines.splice(0, it.rows.length), ""]),
    ...(rows.length < views.length ? [wrap(describeUnlisted(views.length - rows.length), width), ""] : []),
    wrap(`${clusterTally(clusters)} ${tally(views)}`, width),
  ];
}

function isLost(view: SyncView): boolean {
  return typeof contactOf(view) !== "string";
}

/** A pipe always gets every column, and each name as one word, so that scripts can count them. */
export function overview(views: readonly SyncView[], width: number, hasClusters = false): string[] {
  return tableOf(inTreeOrder(views, hasClusters), views, width, hasClusters ? [CLUSTER] : [], false);
}

/** Under a cluster's heading, its outage is not repeated for each sync. */
function tableOf(
  rows: readonly Branch<SyncView>[],
  views: readonly SyncView[],
  width: number,
  more: readonly Column<SyncView>[],
  hasHeadings: boolean,
): string[] {
  const hasAgentColumn = width === Infinity || views.some(({ agent }) => agent.state !== "alive");
  const find = lookupIn(views.map(namedAs));
  const labels = new Map(
    rows.map(({ item, depth, lead }) => [
      item,
      width === Infinity ? "  ".repeat(depth) + typedName(namedAs(item)) : lead + (item.report.object ?? item.name),
    ]),
  );
  const name: Column<SyncView> = {
    title: "NAME",
    text: (view) => labels.get(view),
    style: ({ needsAttention }) => (needsAttention ? "bold" : undefined),
  };
  const message: Column<SyncView> = {
    title: "MESSAGE",
    text: (view) =>
      hasHeadings && isLost(view) ? undefined : (view.needsAttention ? "! " : "") + readableText(gist(view), find),
  };
  return tabulate([...labels.keys()], [name, ...COLUMNS, ...(hasAgentColumn ? [AGENT] : []), ...more, message], width);
}

/** "12 syncs: 1 Failed, 11 Synced. 1 needs attention." */
export function tally(views: readonly SyncView[]): string {
  const phases = Object.entries(countBy(views, ({ headline }) => headline.phase));
  const needy = views.filter(({ needsAttention }) => needsAttention).length;
  const attention = needy === 0 ? "" : paint("bold", ` ${needy} ${needy === 1 ? "needs" : "need"} attention.`);
  return `${count(views.length, "sync")}: ${phases.map(([phase, amount]) => `${amount} ${phase}`).join(", ")}.${attention}`;
}

/** What matters comes first, since the end may be cut. The table already says what was applied. */
function gist(view: SyncView): string {
  const { name, headline, report, controls } = view;
  if (headline.reason === "ManifestsWithheld") return describeWithheld(report, name);
  if (headline.reason === "PrunesHeld") return describeHeld(report, name);
  if (headline.reason !== "Applied") return plain(withTimes(gistOf(view).replace(/^Suspended: /, "")));
  const text = report.unhealthy.length > 0 ? describeUnhealthy(report) : describeApplied(report);
  const remarks = [
    controls.pin !== undefined && `pinned${describeLag(report.ahead)}`,
    report.counts.unsupported && `${report.counts.unsupported} not honoured`,
  ];
  return [...compact(remarks).map((it) => `(${it})`), text].join(" ");
}

function describeApplied({ charts, subject = "", history: [last], attemptedRevision, pin }: Report): string {
  const changedSettings = pin === undefined && last?.revision === attemptedRevision ? last?.changedSettings : undefined;
  const [chart, text] = [formatCharts(charts), describeRelease({ subject, changedSettings })];
  // The subject of a sync that has only a chart is that chart.
  return chart === "" || chart === subject ? text : `${chart}: ${text}`;
}

function describeLag({ tip, commits, settings }: Lag = {}): string {
  const git = commits ? `, ${count(commits, "commit")} behind` : ", behind";
  return (tip ? git : "") + (settings ? ", earlier settings" : "");
}
