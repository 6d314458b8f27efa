import { describeStep, lossOf } from "../../model/deployment.ts";
import { describeCommit, describeKeys, formatCharts } from "../../model/revision.ts";
import { isChartRepo } from "../../model/source-id.ts";
import { count, listSome, printable } from "../../model/text.ts";
import type { Report } from "../../state/report.ts";
import { describeDrift } from "../../status/headline.ts";
import type { Advice } from "../../steer/advice.ts";
import { contactOf } from "../../steer/deployment.ts";
import { subjectOf } from "../../steer/history.ts";
import type { Named } from "../../steer/names.ts";
import type { Notice } from "../../steer/notices/notice.ts";
import { describeAgent } from "../../steer/notices/standing.ts";
import type { SyncView } from "../../steer/view.ts";
import { paint } from "../terminal.ts";
import { hang, relative, styleOfState } from "./layout.ts";
import { noticeLines, plain } from "./notices.ts";

const LABEL_WIDTH = 11;
const MOST_REPAIRS = 3;
const MOST_CHILDREN = 10;
const MOST_ITEMS = 100;

interface Told {
  readonly view: SyncView;
  readonly notices: readonly Notice[];
  readonly advice: readonly Advice[];
}

export function detail({ view, notices, advice }: Told, known: readonly Named[], width: number): string[] {
  const { name, headline, health, report } = view;
  const shownHealth = health ?? (report.outage && "health unknown");
  const states = [headline.phase, ...(shownHealth ? [shownHealth] : [])].map((state) =>
    paint(styleOfState(state), state),
  );
  const title = `${paint("bold", printable(report.object ?? name))}  ${states.join(", ")}`;
  const findings = notices.flatMap((it) => noticeLines(it, width, MOST_ITEMS));
  if (view.unreadable) return [title, ...findings];
  const facts = factsOf(view, known).flatMap(([label, text]) =>
    text ? hang(paint("dim", label.padEnd(LABEL_WIDTH)), LABEL_WIDTH, printable(text), width) : [],
  );
  return [title, "", ...facts, ...findings, ...repairs(report, width), ...nextSteps(advice, width)];
}

function factsOf(view: SyncView, known: readonly Named[]): [string, string | undefined][] {
  const labelOf = (name: string): string => known.find((it) => it.name === name)?.object ?? name;
  const children = known.filter(({ parent }) => parent === view.name).map(({ name }) => labelOf(name));
  const { report } = view;
  const { source, revision, attemptedRevision, times, counts } = report;
  const isTrying = attemptedRevision !== undefined && attemptedRevision !== revision;
  // The count is that of the commit that was tried last.
  const size = isTrying ? "" : `, ${count(counts.objects ?? 0, "object")}`;
  const isChart = isChartRepo(source.repo);
  const named = (id: string): string => describeCommit(id, subjectOf(report, id));
  const [commit, charts] = [revision ? named(revision) : "none applied yet", describeCharts(report)];
  return [
    ["Sync", report.object && view.name],
    ["Parent", report.parent && labelOf(report.parent)],
    ["Declares", listSome(children.toSorted(), MOST_CHILDREN)],
    ["Cluster", describeCluster(view)],
    ["Source", source.repo],
    [isChart ? "Follows" : "Ref", source.ref ?? "the remote's HEAD"],
    ["Path", isChart ? undefined : source.path],
    ["Commit", commit === charts ? undefined : commit],
    [
      report.activity === "syncing" && view.agent.state !== "dead" ? "Trying" : "Tried",
      isTrying ? named(attemptedRevision) : undefined,
    ],
    ["Chart", charts],
    ["Settings", describeSettings(report)],
    ["Applied", times.applied && relative(times.applied) + size],
    ["Depends on", report.dependsOn?.map(labelOf).join(", ")],
    ["Promoted", report.promoteFrom && `from ${report.promoteFrom.map(labelOf).join(", ")}`],
    ["Step", report.step && describeStep(report.step)],
    ["Soak", report.promoteFrom || report.step ? report.soak : undefined],
    ["Agent", plain(describeAgent(view))],
  ];
}

function describeCluster(view: SyncView): string | undefined {
  const { cluster, reached } = view.report;
  const loss = lossOf({ contact: contactOf(view) });
  return cluster && cluster + (reached ? ` at ${reached.server}` : "") + (loss ? `, lost ${relative(loss.since)}` : "");
}

function describeCharts({ charts, history: [last] }: Report): string {
  const [applied, tried] = [formatCharts(charts), formatCharts(last?.charts)];
  return tried && tried !== applied && last?.outcome !== "Synced" ? `${applied || "none"}, trying ${tried}` : applied;
}

function describeSettings({ history }: Report): string | undefined {
  const { settings, changedSettings: keys, time, outcome } = history.find((it) => it.changedSettings) ?? {};
  if (!keys || !time || settings !== history[0]?.settings) return undefined;
  return `changed ${relative(time)}${outcome === "Synced" ? "" : ", and not applied in whole"}: ${describeKeys(keys)}`;
}

/** The page has a tab for these. */
function repairs({ drift }: Report, width: number): string[] {
  const texts = drift.repaired.slice(0, MOST_REPAIRS).map((it) => `${relative(it.time)}: ${describeDrift(it)}`);
  const lines = texts.map((text) => hang("  - ", 4, printable(text), width));
  return lines.length > 0 ? ["", paint("bold", "Drift repaired lately"), ...lines] : [];
}

/** A command is never wrapped, so that it can be copied. */
function nextSteps(advice: readonly Advice[], width: number): string[] {
  const lines = advice.flatMap((it) => {
    const [command, why] = [`  ${printable(it.command)}`, `  # ${printable(it.why)}`];
    const fits = command.length + why.length <= width;
    return fits ? paint("cyan", command) + paint("dim", why) : [paint("dim", why), paint("cyan", command)];
  });
  return lines.length > 0 ? ["", paint("bold", "Next"), ...lines] : [];
}
