import { isEqual } from "es-toolkit";
import { revisionsByApp } from "../model/app-revisions.ts";
import { clustersOf } from "../model/deployment.ts";
import { printable } from "../model/text.ts";
import { clusterOf, deploymentOf } from "../steer/deployment.ts";
import type { SyncView } from "../steer/view.ts";
import { jsonLines, say, terminalWidth } from "./terminal.ts";
import { describeLoss, summaryTable } from "./views/clusters.ts";
import { wrap } from "./views/layout.ts";
import { groupedOverview, inTreeOrder, overview, tally } from "./views/overview.ts";
import { revisionsTable } from "./views/revisions.ts";

/** One way of showing syncs. `news` gets those that have changed, and the names of those that are gone. */
export interface Format {
  readonly whole: (views: SyncView[]) => string[];
  readonly news: (changed: SyncView[], gone: string[], all: SyncView[]) => string[];
}

/** `unfiltered` gives the syncs of every cluster. */
export function asTable(unfiltered: () => SyncView[]): Format {
  const hasClusters = (): boolean => new Set(unfiltered().map(clusterOf)).size > 1;
  let header = "";
  return {
    whole: (views) => {
      if (views.length === 0) return [];
      const [width, { isTTY }] = [terminalWidth(), process.stdout];
      const footer = isTTY && views.length > 1 ? ["", wrap(tally(views), width)] : [];
      if (!hasClusters()) return [...overview(views, width), ...footer];
      if (isTTY) return groupedOverview(views, width);
      for (const it of clustersOf(views.map(deploymentOf)))
        if (it.outage) say(printable(`The cluster ${it.name}: ${describeLoss(it)}`));
      return overview(views, width, true);
    },
    news: (changed, gone, all) => {
      const [titles = "", ...rows] = overview(all, Infinity, hasClusters());
      const order = inTreeOrder(all, hasClusters()).map(({ item }) => item);
      const isNew = !isEqual(titles.split(/ +/), header.split(/ +/));
      header = titles;
      const lines = [...(isNew ? [titles] : []), ...changed.map((view) => rows[order.indexOf(view)] ?? "")];
      return [...lines, ...gone.map((name) => `${name}  Removed`)];
    },
  };
}

export function asSummary(isJson: boolean): Format {
  return asWhole((views) => clustersOf(views.map(deploymentOf)), isJson ? undefined : summaryTable);
}

export function asRevisions(isJson: boolean, unfiltered: () => SyncView[]): Format {
  const read = (views: SyncView[]): ReturnType<typeof revisionsByApp> => {
    const shown = new Set(views.map(({ name }) => name));
    return revisionsByApp(unfiltered().map(deploymentOf), ({ id }) => shown.has(id));
  };
  return asWhole(read, isJson ? undefined : revisionsTable);
}

/** For rows that each sum up many syncs. A pipe that watches gets all of them anew at each change. */
function asWhole<Row>(
  read: (views: SyncView[]) => Row[],
  table: ((rows: Row[], width: number) => string[]) | undefined,
): Format {
  const text = (rows: Row[]): string[] => (table && rows.length > 0 ? table(rows, terminalWidth()) : []);
  let last: Row[] | undefined;
  return {
    whole: (views) => (table ? text(read(views)) : jsonLines(read(views), 2)),
    news: (_changed, _gone, all) => {
      const rows = read(all);
      if (isEqual(rows, last)) return [];
      last = rows;
      return table ? [...text(rows), ""] : jsonLines(rows);
    },
  };
}
