// Notices on whether a sync runs at all, and what it waits for.

import { compact } from "es-toolkit";
import { isSuspended, passingPinOf, pinOf, resumeMsOf } from "../../applyset/marks.ts";
import { lossOf } from "../../model/deployment.ts";
import type { FailureReason } from "../../model/errors.ts";
import { phrase, withTimes, type Phrase } from "../../model/phrase.ts";
import { describeAhead, type Revision } from "../../model/revision.ts";
import { printable } from "../../model/text.ts";
import { isBeingRemoved, type Report } from "../../state/report.ts";
import type { Waiting } from "../../state/wait.ts";
import { gistOf, headlineOf, isDeadEnd } from "../../status/headline.ts";
import { contactOf } from "../deployment.ts";
import { nearestSync } from "../names.ts";
import type { SyncView } from "../view.ts";
import { delayOf, isResting } from "./delay.ts";
import { linking } from "./findings.ts";
import { step, type Notice, type Situation, type Step } from "./notice.ts";

export function describeAgent({ agent, report }: SyncView): Phrase {
  if (agent.state === "alive") return ["running"];
  if (agent.state === "unknown") return ["unknown: you may not read its Lease"];
  if (agent.state === "dead") return agent.lastSeen ? phrase`dead, last seen ${{ time: agent.lastSeen }}` : ["stopped"];
  return [report.activity === "orphaned" ? "none" : 'none: last run by "setpoint sync"'];
}

export function agentNotice({ name, agent, headline, report }: Situation): Notice | undefined {
  if (headline.phase !== "AgentDead") return undefined;
  const seen = agent.lastSeen && phrase`It was last seen ${{ time: agent.lastSeen }}. `;
  return {
    topic: "agent",
    tone: "bad",
    title: "Its agent is not running",
    paragraphs: [
      phrase`${seen}No commit is applied and no drift is repaired. The status is as the agent left it: ${headlineOf(report, name).phase}.`,
    ],
    steps: [step("findAgent", [], "find out why the agent is not running")],
  };
}

export function orphanNotice({ name, report, controls }: Situation): Notice | undefined {
  if (report.activity !== "orphaned") return undefined;
  // The stored message repeats the first hold, and the commands.
  const isHeld = isBeingRemoved(report) && report.held.length > 0;
  const text = isHeld
    ? "No settings declare this sync any longer. It is not retired while prunes are held."
    : gistOf(report);
  const paragraphs = [
    [text, /declared? (it )?again/i.test(text) ? "" : " To keep it, declare it again."],
    [
      "No commit is applied and no drift is repaired. Its health is as it was last seen.",
      isSuspended(controls) ? " It is also suspended." : "",
    ],
  ];
  const steps = [step("remove", [name], "retire it, and leave its objects running")];
  return { topic: "orphan", tone: "warn", title: "Orphaned", paragraphs, steps };
}

export function suspensionNotice(view: Situation): Notice | undefined {
  const { name, controls, report } = view;
  const { isDeclared, tip } = report.suspension ?? {};
  const notice = { topic: "suspension", tone: "calm", steps: [] } as const;
  if (report.activity === "orphaned") return undefined;
  if (!isResting(view)) {
    const paragraphs = [phrase`It goes on ${delayOf(view)?.end ?? "as soon as its agent has seen that"}.`];
    return report.activity === "suspended" ? { ...notice, title: "The suspension has ended", paragraphs } : undefined;
  }
  const isAsked = isSuspended(controls);
  const until = isAsked && resumeMsOf(controls) !== undefined ? controls.suspendUntil : undefined;
  const end = isDeclared
    ? phrase`${{ code: "suspend" }} is taken out of its settings. Resuming does not change those`
    : [until ? { at: until } : "it is resumed"];
  const isNews = tip !== undefined && tip !== report.revision;
  return {
    ...notice,
    title: "Suspended",
    paragraphs: compact([
      isAsked && controls.suspendReason && [printable(controls.suspendReason, 300)],
      phrase`No commit is applied and no drift is repaired until ${end}.`,
      isNews && phrase`Git has moved on to ${{ commit: tip }}.`,
    ]),
    steps: isAsked ? [step("resume", [name], isDeclared ? "end the suspension by hand" : "let it write again")] : [],
  };
}

export function waitNotice(view: Situation): Notice | undefined {
  const { headline, report, controls } = view;
  const { waiting } = report;
  if (!waiting || waiting.reason === "ApprovalNeeded" || isResting(view)) return undefined;
  if (headline.phase !== "Waiting" && headline.phase !== "Syncing") return undefined;
  const tried = report.activity === "syncing" ? report.attemptedRevision : undefined;
  const isApproved = controls.planApproval !== undefined && waiting.reason === "WindowClosed";
  const missing = missingSync(report);
  const near =
    missing &&
    nearestSync(
      missing,
      view.known().filter(({ name }) => name !== view.name),
    );
  const began = phrase`The wait began ${{ time: waiting.since }}${waiting.overdue && ", and is overdue"}.`;
  return {
    topic: "wait",
    tone: isDeadEnd(report) || waiting.overdue ? "warn" : headline.phase === "Syncing" ? "busy" : "calm",
    title: waiting.reason.replaceAll(/(?<=[a-z])[A-Z]/g, (it) => ` ${it.toLowerCase()}`),
    paragraphs: compact([
      phrase`${tried && phrase`Applying ${{ commit: tried }}. `}${linking(withTimes(waiting.message), awaitedObjects(report))}`,
      near && phrase`Did you mean ${{ sync: near.name, label: near.object ?? near.name }}?`,
      phrase`${began}${isApproved && " Its plan is approved."}`,
    ]),
    steps: missing === undefined ? stepsPast(waiting, view) : [],
  };
}

function awaitedObjects({ waiting, unhealthy }: Report): string[] {
  const hooks = waiting?.reason === "WaitingForHook" ? waiting.message.match(/\b(?:Job|Pod) [\w-]+\/[\w.-]*\w/g) : [];
  return [...(hooks ?? []), ...unhealthy.map(({ object }) => object)];
}

function missingSync({ waiting }: Report): string | undefined {
  if (waiting?.reason === "StageNotFound") return waiting.awaited?.sync;
  return waiting?.reason === "DependencyNotFound" ? waiting.blockers?.[0] : undefined;
}

const MOST_BLOCKERS = 5;

function stepsPast({ reason, awaited, blockers = [], bypass }: Waiting, { name }: SyncView): Step[] {
  const awaitedSyncs = compact([...blockers, awaited?.sync]).slice(0, MOST_BLOCKERS);
  return compact([
    ...awaitedSyncs.map((other) => step("status", [other], "see what it waits for")),
    (reason === "Soaking" || reason === "WaitingForStep") && step("promote", [name], "take the next revision now"),
    bypass && step(bypass.verb, [name, bypass.commit], "apply it now, past the window"),
  ]);
}

export function outageNotice(view: Situation): Notice | undefined {
  const loss = lossOf({ contact: contactOf(view) });
  if (!loss) return undefined;
  return {
    topic: "outage",
    tone: "bad",
    title: `The cluster ${view.report.cluster} cannot be used`,
    paragraphs: [
      phrase`It was lost ${{ time: loss.since }}. Nothing is applied or repaired there until it is back, and health is unknown.`,
    ],
    list: { items: [{ code: loss.reason, text: [loss.message] }], unlisted: 0 },
    steps: [],
  };
}

export function pinNotice(view: Situation): Notice | undefined {
  const { name, controls, report } = view;
  const pin = pinOf(controls);
  if (!pin || report.activity === "orphaned") return undefined;
  const target = phrase`${{ commit: pin.commit }}${pin.settings !== undefined && " and its settings"}`;
  const end = passingPinOf(controls) ? "until a revision changes the output" : "until it is unpinned";
  const isThere = isAt(pin, report);
  const where = isThere
    ? phrase`It stays at ${target} ${end}.`
    : phrase`It is pinned to ${target} ${end}. ${whyNotThere(pin, view)}`;
  const repairs = describeRepairs(view);
  const ahead = report.pin === pin.commit ? report.ahead : undefined;
  const lag =
    ahead &&
    phrase`${delayOf(view) && "When it last looked: "}${describeAhead(ahead)} It fell behind ${{ time: ahead.since }}.`;
  const followed = `${report.source.ref ?? "its ref"}${ahead?.settings ? " and the declared settings" : ""}`;
  const isRolledBack = report.errors.some(({ reason }) => reason === "RolledBack");
  return {
    topic: "pin",
    tone: ahead || !isThere ? "warn" : "calm",
    title: isThere ? "Pinned" : "Pinned, and not there yet",
    paragraphs: compact([phrase`${where}${repairs && ` ${repairs}`}`, lag]),
    steps: [step("unpin", [name], isRolledBack ? "try it again as it is" : `follow ${followed} again`)],
  };
}

/** A pin may name its commit by a short id. After a later one that was applied in part, the cluster is at neither. */
function isAt({ commit, settings }: Revision, report: Report): boolean {
  const { revision, attemptedRevision, revisionSettings, attemptedSettings } = report;
  const isWhole = revision === attemptedRevision && revisionSettings === attemptedSettings;
  const hasSettings = settings === undefined || settings === (revisionSettings ?? settings);
  return isWhole && hasSettings && revision?.startsWith(commit) === true;
}

function whyNotThere({ commit }: Revision, view: SyncView): Phrase {
  const { revision, attemptedRevision } = view.report;
  const delay = delayOf(view);
  const next = delay && ` It goes there ${delay.end}.`;
  if (revision === undefined) return phrase`Nothing has been applied in whole yet.${next}`;
  if (!revision.startsWith(commit)) return phrase`The last commit applied in whole is ${{ commit: revision }}.${next}`;
  return attemptedRevision === undefined || attemptedRevision === revision
    ? phrase`That commit was last applied with other settings.${next}`
    : phrase`It has tried ${{ commit: attemptedRevision }} since, which may be applied in part.${next}`;
}

/** With these errors it may not be running, or able to write. */
const HALTS = new Set<FailureReason>(["InvalidDefinition", "StatusNotSaved", "Forbidden", "ClusterUnreachable"]);

/** It says nothing where that is not known, as when an older agent has not saved the setting. */
function describeRepairs(view: SyncView): string | undefined {
  const [{ driftMode, revision, activity, errors }, delay] = [view.report, delayOf(view)];
  if (delay) return `Drift is not repaired ${delay.meanwhile}.`;
  if (driftMode === "report") return "Drift is reported, and not repaired.";
  const isRunning =
    view.agent.state === "alive" && activity !== "waiting" && !errors.some((it) => HALTS.has(it.reason));
  return isRunning && driftMode !== undefined && revision !== undefined ? "Drift is still repaired." : undefined;
}
