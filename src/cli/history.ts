import { identity, uniq } from "es-toolkit";
import { describeRelease, formatCharts } from "../model/revision.ts";
import { shortId } from "../model/source.ts";
import { formatCounts } from "../model/text.ts";
import type { HistoryEntry } from "../steer/history.ts";
import { withBoard } from "./board.ts";
import { append, changedOnly, redraw } from "./follow.ts";
import type { ReadingFlags } from "./status.ts";
import { jsonLines, print, terminalWidth } from "./terminal.ts";
import { relative, styleOfState, tabulate, type Column } from "./views/layout.ts";

export async function history(wanted: string, flags: ReadingFlags): Promise<void> {
  const { watch = false, output } = flags;
  await withBoard(flags, { names: [wanted], watch }, async (board, signal, _, [name = wanted]) => {
    const unreadable = board.get(name)?.unreadable;
    if (unreadable) throw new Error(unreadable);
    const entries = (): HistoryEntry[] => board.get(name)?.report.history ?? [];
    const picture = (): string[] => timeline(entries(), terminalWidth());
    if (!watch) print(output === "json" ? jsonLines(entries(), 2) : picture());
    else if (output === "text" && process.stdout.isTTY) await redraw(board, picture, signal);
    else await append(board, newsOf(entries, output), signal);
  });
}

/** Oldest first, as in a log. An entry comes again when its health changes, and the header when it gains a column. */
function newsOf(entries: () => HistoryEntry[], output: ReadingFlags["output"]): () => string[] {
  const changedOf = changedOnly<HistoryEntry>(({ revision, time }) => revision + time, identity);
  let header = "";
  return () => {
    const changed = changedOf(entries().toReversed());
    if (output === "json") return changed.flatMap((entry) => jsonLines(entry));
    const [titles = "", ...rows] = timeline(changed, Infinity, entries());
    const shown = header;
    header = titles.replaceAll(/ +/g, " ");
    return header === shown ? rows : [titles, ...rows];
  };
}

const CHART: Column<HistoryEntry> = { title: "CHART", text: ({ charts }) => formatCharts(charts), worth: 4 };
const SETTINGS: Column<HistoryEntry> = { title: "SETTINGS", text: ({ settings }) => settings, worth: 3 };
const PASSED_OVER: Column<HistoryEntry> = {
  title: "PASSED OVER",
  text: ({ passedOver = [] }) => uniq(passedOver.map(({ gate }) => gate)).join(", "),
  worth: 5,
};

/** People read "5m ago", and scripts and logs need the time itself. */
function timeline(entries: readonly HistoryEntry[], width: number, all = entries): string[] {
  const columns: Column<HistoryEntry>[] = [
    { title: "COMMIT", text: ({ revision }) => shortId(revision) },
    { title: "WHEN", text: ({ time }) => (width === Infinity ? time : relative(time)), worth: 2 },
    { title: "OUTCOME", text: ({ outcome }) => outcome, style: ({ outcome }) => styleOfState(outcome) },
    { title: "HEALTH", text: ({ health }) => health, style: ({ health }) => styleOfState(health) },
    { title: "CHANGES", text: ({ changes }) => formatCounts(changes), worth: 1 },
    ...(all.some(({ charts }) => charts) ? [CHART] : []),
    ...(all.some(({ settings }) => settings) ? [SETTINGS] : []),
    ...(all.some(({ passedOver }) => passedOver) ? [PASSED_OVER] : []),
    { title: "SUBJECT", text: describeRelease },
  ];
  return tabulate(entries, columns, width);
}
