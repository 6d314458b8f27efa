import { countBy, groupBy } from "es-toolkit";
import type { Ending } from "../agent/ending.ts";
import { formatRef } from "../model/identity.ts";
import { describeUnsupported, withOriginals } from "../model/originals.ts";
import { CHANGES, type Action, type Outcome } from "../model/outcome.ts";
import { shortId } from "../model/source.ts";
import { printable } from "../model/text.ts";
import { driftEntry, errorsOf } from "../state/pass-result.ts";
import type { Report } from "../state/report.ts";
import { withWholeLists } from "../state/long-lists.ts";
import { describeDrift, headlineOf } from "../status/headline.ts";
import { readableText, type Lookup } from "../steer/readable.ts";
import { paint, type Style } from "./terminal.ts";
import { aligned } from "./views/layout.ts";

/** What is not listed is a change, and green. */
const COLOURS: Partial<Record<Action | "skipped" | "recreated" | "ran", Style>> = {
  unchanged: "dim",
  skipped: "dim",
  ignored: "dim",
  retained: "dim",
  leaving: "yellow",
  drifted: "yellow",
  held: "yellow",
  failed: "red",
};

const ALWAYS_SHOWN = ["created", "updated", "unchanged", "pruned", "held", "failed"];
const SHOWN_IF_ANY = ["adopted", "recreated", "ran", "repaired", "drifted", "released"];
const MOST_ROUTINE_LINES = 20;

/** What happened to each object, and then one table row for each sync. */
export function formatEndings(endings: readonly Ending[], find: Lookup): string {
  const details = endings.flatMap((ending) => {
    const lines = detailsOf(ending);
    return lines.length > 0
      ? [
          paint("bold", printable(find(ending.name)?.object ?? ending.name)),
          ...lines.map((it) => readableText(it, find)),
          "",
        ]
      : [];
  });
  const counts = endings.map(countsOf);
  const columns = [...ALWAYS_SHOWN, ...SHOWN_IF_ANY.filter((action) => counts.some((it) => it[action]))];
  const rows = endings.map((ending, index) => {
    const phase = "report" in ending ? headlineOf(ending.report, ending.name).phase : "Failed";
    const commit = "report" in ending && ending.report.attemptedRevision;
    const colour = phase === "Synced" ? "green" : phase === "Failed" ? "red" : "yellow";
    const amounts = columns.map((action) => counts[index]?.[action] ?? 0);
    return [
      printable(readableText(ending.name, find)),
      paint(colour, phase),
      commit ? shortId(commit) : "-",
      ...amounts,
    ];
  });
  const header = ["sync", "phase", "commit", ...columns].map((title) => title.toUpperCase());
  return [...details, aligned([header, ...rows]).replaceAll(/ +$/gm, "")].join("\n");
}

function countsOf(ending: Ending): Readonly<Record<string, number>> {
  if ("error" in ending) return { failed: 1 };
  if (!ending.result) return ending.isByAgent ? ending.report.counts : {};
  return {
    ...countBy(ending.result.outcomes, ({ action }) => action),
    failed: errorsOf(ending.result).length,
    held: ending.report.counts.held ?? 0,
  };
}

function detailsOf(ending: Ending): string[] {
  if ("error" in ending) return [line("failed", ending.error.message)];
  const { name, report, result } = ending;
  const { phase, reason, message } = headlineOf(report, name);
  const advice = phase === "Failed" || reason === "Applied" ? [] : [`  ${message}`];
  if (!result) return [...(ending.isByAgent ? reportLines(report) : []), ...advice];
  const general = errorsOf(result).filter(({ object }) => object === undefined);
  return [
    ...result.skipped.slice(0, MOST_ROUTINE_LINES).map(({ file, why }) => line("skipped", `${file} (${why})`)),
    ...(report.unsupported ?? []).map((it) => line("ignored", describeUnsupported(it))),
    ...outcomeLines(result.outcomes),
    ...general.map((error) => line("failed", error.message)),
    ...advice,
  ];
}

function reportLines(report: Report): string[] {
  const { held, errors, counts } = withWholeLists(report);
  const unlisted = (counts.held ?? 0) - held.length;
  return [
    ...held.map(({ object, reason }) => line("held", `${object}: ${reason}`)),
    ...(unlisted > 0 ? [line("held", `and ${unlisted} more`)] : []),
    ...errors.map(({ message }) => line("failed", message)),
  ];
}

/** Every hold, prune and failure is listed; routine changes only up to a screenful. */
export function outcomeLines(outcomes: readonly Outcome[]): string[] {
  const byAction = groupBy(outcomes, ({ action }) => action) as Partial<Record<Action, Outcome[]>>;
  return ([...CHANGES, "skipped", "ignored", "retained", "leaving", "drifted", "held", "failed"] as const).flatMap(
    (action) => {
      const texts = (byAction[action] ?? []).map(describe).toSorted();
      const most = ["held", "pruned", "failed"].includes(action) ? Infinity : MOST_ROUTINE_LINES;
      const shown = texts.length > most ? [...texts.slice(0, most), `and ${texts.length - most} more`] : texts;
      return shown.map((text) => line(action, text));
    },
  );
}

function describe(outcome: Outcome): string {
  if (outcome.action === "failed") return outcome.error.message;
  if ("drift" in outcome) return describeDrift(driftEntry(outcome));
  return "reason" in outcome ? `${formatRef(outcome.ref)}: ${outcome.reason}` : formatRef(outcome.ref);
}

function line(action: keyof typeof COLOURS, text: string): string {
  return `  ${paint(COLOURS[action] ?? "green", action.padEnd(9))} ${printable(withOriginals(text), 4000)}`;
}
