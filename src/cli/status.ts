import { difference, uniq } from "es-toolkit";
import { tolerate } from "../kube/errors.ts";
import { UNKNOWN_AGENT } from "../model/deployment.ts";
import { UsageError } from "../model/errors.ts";
import { nameMatcher } from "../model/glob.ts";
import { listSome, printable } from "../model/text.ts";
import { withWholeLists } from "../state/long-lists.ts";
import { isDeadEnd } from "../status/headline.ts";
import { adviceFor, type ClusterFlags, type Advice } from "../steer/advice.ts";
import type { Board } from "../steer/board.ts";
import { clusterOf } from "../steer/deployment.ts";
import { syncsIn, type Named } from "../steer/names.ts";
import { noticesOf } from "../steer/notices/notices.ts";
import { lookupIn, readable } from "../steer/readable.ts";
import type { SyncView } from "../steer/view.ts";
import { isSuspended } from "../applyset/marks.ts";
import { withBoard } from "./board.ts";
import type { Flags } from "./flags.ts";
import type { Format } from "./status-formats.ts";
import type { StatusViewFlags } from "./status-options.ts";
import { print, terminalWidth, jsonLines, say } from "./terminal.ts";
import { detail } from "./views/detail.ts";

export interface ReadingFlags extends Flags, StatusViewFlags {
  readonly selector?: string;
  readonly watch?: boolean;
  readonly output: "text" | "json";
}

export async function status(name: string | undefined, flags: ReadingFlags): Promise<void> {
  const { selector, cluster, summary, revisions, watch = false, output } = flags;
  const [other] = Object.entries({ selector, cluster, summary, revisions }).find(([, it]) => it !== undefined) ?? [];
  if (name !== undefined && other) throw new UsageError(`Give a name or --${other}, not both.`);
  await withBoard(
    flags,
    { names: name === undefined ? [] : [name], selector, watch },
    async (board, signal, { api }) => {
      const isWanted = nameMatcher(cluster ?? []);
      const shown = (): SyncView[] => board.views.filter((it) => isWanted(clusterOf(it)));
      const clusterFlags = { ...flags, namespace: board.namespace };
      // Only the other statuses have the names of those above and below it, or of one that it has misspelt.
      const namesOthers = board.views.some(({ report }) => report.object ?? report.readiness ?? isDeadEnd(report));
      const known =
        namesOthers && output === "text" && name !== undefined
          ? await syncsIn(api, board.namespace, { signal }).catch(tolerate(403))
          : undefined;
      const format =
        output === "json" && !summary && !revisions
          ? asJson(name, clusterFlags)
          : name === undefined
            ? await listFormat(flags, board)
            : asDetail(clusterFlags, known ?? []);
      if (shown().length === 0) say(whyNone(flags, board));
      if (shown().some(({ agent }) => agent.state === "unknown")) say(`The agent is unknown. ${UNKNOWN_AGENT}`);
      if (watch) await follow(board, shown, format, output === "text" && process.stdout.isTTY, signal);
      else print(format.whole(shown()));
    },
  );
}

function whyNone({ selector, cluster = [] }: ReadingFlags, { views, namespace }: Board): string {
  const clusters = uniq(views.map(clusterOf)).toSorted();
  if (clusters.length > 0)
    return printable(`No sync is in the cluster ${cluster.join()}. Those with syncs are: ${listSome(clusters, 20)}.`);
  return `${selector === undefined ? "There are no syncs" : "No sync matches the selector"} in the namespace ${namespace}.`;
}

async function listFormat({ summary, revisions, output }: ReadingFlags, board: Board): Promise<Format> {
  const { asRevisions, asSummary, asTable } = await import("./status-formats.ts");
  if (summary) return asSummary(output === "json");
  return revisions ? asRevisions(output === "json", () => board.views) : asTable(() => board.views);
}

function asJson(name: string | undefined, clusterFlags: ClusterFlags): Format {
  const json = (view: SyncView): object => statusJson(view, adviceFor(noticesOf(view), clusterFlags));
  return {
    whole: (views) => jsonLines(name !== undefined && views[0] ? json(views[0]) : views.map(json), 2),
    news: (changed, gone) =>
      [...changed.map(json), ...gone.map((it) => ({ name: it, phase: "Removed" }))].flatMap((it) => jsonLines(it)),
  };
}

function asDetail(clusterFlags: ClusterFlags, known: readonly Named[]): Format {
  const find = lookupIn(known);
  const whole = ([view]: SyncView[]): string[] => {
    if (!view) return ["The sync has been removed."];
    const notices = noticesOf(view, () => known);
    return detail(readable({ view, notices, advice: adviceFor(notices, clusterFlags) }, find), known, terminalWidth());
  };
  return { whole, news: (changed) => [...whole(changed), ""] };
}

async function follow(
  board: Board,
  shown: () => SyncView[],
  format: Format,
  isLive: boolean,
  signal: AbortSignal,
): Promise<void> {
  const { append, changedOnly, redraw } = await import("./follow.ts");
  if (isLive) return redraw(board, () => format.whole(shown()), signal);
  const changedOf = changedOnly<SyncView>(
    ({ name }) => name,
    ({ report, agent, headline }) => [report.times.changed, agent, headline],
  );
  let names: string[] = [];
  const news = (): string[] => {
    const views = shown();
    const before = names;
    names = views.map(({ name }) => name);
    const [changed, gone] = [changedOf(views), difference(before, names)];
    return changed.length + gone.length > 0 ? format.news(changed, gone, views) : [];
  };
  return append(board, news, signal);
}

function statusJson(view: SyncView, next: readonly Advice[]): object {
  const { name, headline, health, needsAttention, agent, controls, report, unreadable } = view;
  const { revision, attemptedRevision, heldId } = report;
  return {
    name,
    object: report.object,
    parent: report.parent,
    cluster: clusterOf(view),
    ...headline,
    health,
    attention: needsAttention,
    revision,
    attemptedRevision,
    heldId,
    planId: report.plan?.id,
    suspended: isSuspended(controls) || report.suspension?.isDeclared === true,
    unsupported: report.unsupported,
    pin: controls.pin,
    ahead: report.ahead,
    charts: report.charts,
    agent,
    next,
    report: unreadable ? undefined : withWholeLists(report),
  };
}
