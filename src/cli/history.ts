import { uniq } from "es-toolkit";
import { describeRelease, formatCharts } from "../model/revision.ts";
import { shortId } from "../model/source.ts";
import { formatCounts } from "../model/text.ts";
import { timelineOf, type TimelineEntry } from "../steer/timeline.ts";
import { withBoard } from "./board.ts";
import { append, changedOnly, redraw } from "./follow.ts";
import type { ReadingFlags } from "./status.ts";
import { jsonLines, print, terminalWidth } from "./terminal.ts";
import { relative, styleOfState, tabulate, type Column } from "./views/layout.ts";

export interface HistoryFlags extends ReadingFlags {
  readonly links?: boolean;
  readonly all?: boolean;
}

export async function history(wanted: string, flags: HistoryFlags): Promise<void> {
  // Scripts take the first entry for the last release.
  const { watch = false, output, revisions = output === "json" && !flags.all } = flags;
  await withBoard(flags, { names: [wanted], watch }, async (board, signal, _, [name = wanted]) => {
    const unreadable = board.get(name)?.unreadable;
    if (unreadable) throw new Error(unreadable);
    const entries = (): TimelineEntry[] => {
      const view = board.get(name);
      return view ? timelineOf(view).filter(({ isRevision }) => isRevision || !revisions) : [];
    };
    const picture = (): string[] => table(entries(), terminalWidth(), flags);
    if (!watch) print(output === "json" ? jsonLines(entries(), 2) : picture());
    else if (output === "text" && process.stdout.isTTY) await redraw(board, picture, signal);
    else await append(board, newsOf(entries, flags), signal);
  });
}

/** Oldest first, as in a log. An entry comes again when its health changes, and the header when it gains a column. */
function newsOf(entries: () => TimelineEntry[], flags: HistoryFlags): () => string[] {
  const changedOf = changedOnly<TimelineEntry>(
    ({ kind, revision, time }) => kind + time + (kind === "repair" ? "" : revision),
    ({ isRevision, outcome, health, changes, healthNow = health }) =>
      isRevision && [outcome, health, healthNow, changes],
  );
  let header = "";
  return () => {
    const all = entries();
    const changed = changedOf(all.toReversed());
    if (flags.output === "json") return changed.flatMap((entry) => jsonLines(entry));
    const [titles = "", ...rows] = table(changed, Infinity, flags, all);
    const shown = header;
    header = titles.replaceAll(/ +/g, " ");
    return header === shown ? rows : [titles, ...rows];
  };
}

const CHART: Column<TimelineEntry> = { title: "CHART", text: ({ charts }) => formatCharts(charts), worth: 4 };
const SETTINGS: Column<TimelineEntry> = { title: "SETTINGS", text: ({ settings }) => settings, worth: 3 };
const PASSED_OVER: Column<TimelineEntry> = {
  title: "PASSED OVER",
  text: ({ passedOver = [] }) => uniq(passedOver.map(({ gate }) => gate)).join(", "),
  worth: 5,
};
const LINK: Column<TimelineEntry> = { title: "LINK", text: ({ url }) => url };

/** People read "5m ago", and scripts and logs need the time itself. */
function table(entries: readonly TimelineEntry[], width: number, { links }: HistoryFlags, all = entries): string[] {
  const when = (time: string): string => (width === Infinity ? time : relative(time));
  const describe = (entry: TimelineEntry): string => {
    const { health, healthNow = health } = entry;
    const notes = [...entry.notes, ...(healthNow === health ? [] : [`It is ${healthNow} now.`])].join(" ");
    const until = entry.until && `, to end ${when(entry.until)}`;
    return `${describeRelease(entry)}${until ?? ""}${notes && ` (${notes})`}`;
  };
  const columns: Column<TimelineEntry>[] = [
    { title: "COMMIT", text: ({ revision }) => revision && shortId(revision) },
    { title: "WHEN", text: ({ time }) => when(time), worth: 2 },
    {
      title: "OUTCOME",
      text: ({ outcome }) => outcome,
      style: (it) => (it.isRevision ? styleOfState(it.outcome) : undefined),
    },
    { title: "HEALTH", text: ({ health }) => health, style: ({ health }) => styleOfState(health) },
    { title: "CHANGES", text: ({ changes }) => formatCounts(changes), worth: 1 },
    { title: "KIND", text: ({ label }) => label },
    ...(all.some(({ charts }) => charts) ? [CHART] : []),
    ...(all.some(({ settings }) => settings) ? [SETTINGS] : []),
    ...(all.some(({ passedOver }) => passedOver) ? [PASSED_OVER] : []),
    ...(links ? [LINK] : []),
    { title: "SUBJECT", text: describe },
  ];
  return tabulate(entries, columns, width);
}
