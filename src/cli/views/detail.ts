import { isSuspended, passingPinOf, pinOf } from "../../applyset/marks.ts";
import { describeStep, lossOf } from "../../model/deployment.ts";
import { describeUnsupported } from "../../model/originals.ts";
import { describeAhead, describeCommit, describeKeys, formatCharts } from "../../model/revision.ts";
import { isChartRepo } from "../../model/source-id.ts";
import { count, listSome, printable } from "../../model/text.ts";
import { describeGates } from "../../state/promotion.ts";
import type { Report } from "../../state/report.ts";
import { describeDrift } from "../../status/headline.ts";
import type { Advice } from "../../steer/advice.ts";
import { contactOf } from "../../steer/deployment.ts";
import { subjectOf } from "../../steer/history.ts";
import type { Named } from "../../steer/names.ts";
import type { SyncView } from "../../steer/view.ts";
import { paint, type Style } from "../terminal.ts";
import { age, hang, relative, styleOfState, wrap } from "./layout.ts";
import { pendingPlan } from "./plan.ts";

const LABEL_WIDTH = 11;
const MOST_REPAIRS = 3;
const MOST_CHILDREN = 10;

export function detail(view: SyncView, advice: readonly Advice[], known: readonly Named[], width: number): string[] {
  const { name, headline, health, report } = view;
  const shownHealth = health ?? (report.outage && "health unknown");
  const states = [headline.phase, ...(shownHealth ? [shownHealth] : [])].map((state) =>
    paint(styleOfState(state), state),
  );
  const title = `${paint("bold", printable(report.object ?? name))}  ${states.join(", ")}`;
  // Where the headline only repeats a line below, that line says it better.
  const isListed = ["Synced", "Failed", "OutOfSync"].includes(headline.phase) || headline.reason === "Suspended";
  const lead = isListed ? [] : [wrap(printable(headline.message), width)];
  if (view.unreadable) return [title, ...lead];
  const facts = factsOf(view, known).flatMap(([label, text]) =>
    text ? hang(paint("dim", label.padEnd(LABEL_WIDTH)), LABEL_WIDTH, printable(text), width) : [],
  );
  return [title, ...lead, "", ...facts, ...findings(report, width), ...nextSteps(advice, width)];
}

function factsOf(view: SyncView, known: readonly Named[]): [string, string | undefined][] {
  const labelOf = (name: string): string => known.find((it) => it.name === name)?.object ?? name;
  const children = known.filter(({ parent }) => parent === view.name).map(({ name }) => labelOf(name));
  const { report, controls } = view;
  const { source, revision, attemptedRevision, times, counts, waiting, ahead } = report;
  const { suspendReason, suspendUntil } = controls;
  const pinEnd = passingPinOf(controls) ? ", until a revision changes the output" : "";
  const isTrying = attemptedRevision !== undefined && attemptedRevision !== revision;
  // The count is that of the commit that was tried last.
  const size = isTrying ? "" : `, ${count(counts.objects ?? 0, "object")}`;
  const isChart = isChartRepo(source.repo);
  const named = (id: string): string => describeCommit(id, subjectOf(report, id));
  const [commit, charts] = [revision ? named(revision) : "none applied yet", describeCharts(report)];
  const until = (time: string | undefined): string => (time ? `, ends ${relative(time)}` : "");
  return [
    ["Sync", report.object && view.name],
    ["Parent", report.parent && labelOf(report.parent)],
    ["Declares", listSome(children.toSorted(), MOST_CHILDREN)],
    ["Cluster", describeCluster(view)],
    ["Source", source.repo],
    [isChart ? "Follows" : "Ref", source.ref ?? "the remote's HEAD"],
    ["Path", isChart ? undefined : source.path],
    ["Commit", commit === charts ? undefined : commit],
    [report.activity === "idle" ? "Tried" : "Trying", isTrying ? named(attemptedRevision) : undefined],
    ["Chart", charts],
    ["Settings", describeSettings(report)],
    ["Applied", times.applied && relative(times.applied) + size],
    [
      "Pinned",
      controls.pin && `to ${named(controls.pin)}${pinOf(controls)?.settings ? ", and its settings" : ""}${pinEnd}`,
    ],
    ["Behind", controls.pin && ahead && `for ${age(ahead.since)}. ${describeAhead(ahead)}`],
    ["Suspended", isSuspended(controls) ? (suspendReason ?? "yes") + until(suspendUntil) : undefined],
    ["Suspended", report.suspension?.isDeclared ? "by its settings, which `resume` does not change" : undefined],
    ["Waiting", waiting && `${waiting.reason}, began ${relative(waiting.since)}${until(waiting.until)}`],
    ["Depends on", report.dependsOn?.map(labelOf).join(", ")],
    ["Promoted", report.promoteFrom && `from ${report.promoteFrom.map(labelOf).join(", ")}`],
    ["Step", report.step && describeStep(report.step)],
    ["Soak", report.promoteFrom || report.step ? report.soak : undefined],
    ["Agent", describeAgent(view)],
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

function describeAgent({ agent, report }: SyncView): string {
  if (agent.state === "alive") return "running";
  if (agent.state === "unknown") return "unknown: you may not read its Lease";
  if (agent.state === "dead") return agent.lastSeen ? `dead, last seen ${relative(agent.lastSeen)}` : "stopped";
  return report.activity === "orphaned" ? "none" : 'none: last run by "setpoint sync"';
}

function findings(report: Report, width: number): string[] {
  const { errors, unhealthy, leaving, drift, ignored, retained, counts } = report;
  const list = (title: string, style: Style, texts: readonly string[], total = texts.length): string[] =>
    section(paint(style, title), texts, total, width);
  const { passedOver = [] } = report.history[0] ?? {};
  const repairs = drift.repaired.slice(0, MOST_REPAIRS).map((it) => `${relative(it.time)}: ${describeDrift(it)}`);
  const ailments = unhealthy.map(({ object, health, why }) => `${object} is ${health}: ${why}`);
  const open = drift.open.map((it) => describeDrift(it) + (it.fighting ? ", again and again" : ""));
  const failures = errors.map(({ reason, message }) => `${reason}: ${message}`);
  return [
    ...list("Errors", "red", failures, counts.failed),
    ...list("Not healthy", styleOfState(report.health), ailments, counts.unhealthy),
    ...list("Not honoured", "yellow", report.unsupported?.map(describeUnsupported) ?? [], counts.unsupported),
    ...list(
      "Passed over by its last release",
      "yellow",
      passedOver.map((it) => describeGates([it])),
    ),
    ...pendingPlan(report, width),
    ...heldPrunes(report, width),
    ...withheldManifests(report, width),
    ...list("Drift left in place", "yellow", open, counts.drifted),
    ...list("Being deleted", "yellow", leaving.map(noted), counts.leaving),
    ...list("Not applied", "bold", ignored.map(noted), counts.ignored),
    ...list("Left out, with nothing lost", "bold", report.notes?.map(noted) ?? [], counts.notes),
    ...list("Gone from Git, and kept", "bold", retained.map(noted), counts.retained),
    ...list("Drift repaired lately", "bold", repairs),
  ];
}

export function heldPrunes({ held, heldId = "", counts }: Report, width: number): string[] {
  const texts = held.map((it) => noted(it) + (it.approvable ? "" : " (stays even if approved)"));
  return section(paint("yellow", `Held prunes (${printable(heldId)})`), texts, counts.held ?? 0, width);
}

export function withheldManifests({ withheld, counts }: Report, width: number): string[] {
  const title = paint("yellow", `Manifests beside the chart, not applied yet (${printable(withheld?.id ?? "")})`);
  return section(title, withheld?.objects ?? [], counts.withheld ?? 0, width);
}

function noted({ object, reason }: Report["retained"][number]): string {
  return `${object}: ${reason}`;
}

function section(title: string, texts: readonly string[], total: number, width: number): string[] {
  if (texts.length === 0) return [];
  const all = total > texts.length ? [...texts, `and ${total - texts.length} more`] : texts;
  return ["", title, ...all.map((text) => hang("  - ", 4, printable(text), width))];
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
