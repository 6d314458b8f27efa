import { isEqual } from "es-toolkit";
import { formatRef } from "../model/identity.ts";
import { CHANGES, only, type Outcome } from "../model/outcome.ts";
import { shortId } from "../model/source.ts";
import { count, listSome, printable } from "../model/text.ts";
import { driftEntry } from "../state/pass-result.ts";
import { describePlan } from "../state/plan.ts";
import { approvesManifests, type Report } from "../state/report.ts";
import {
  approvePlan,
  describeDrift,
  describeHeld,
  describeWait,
  describeWithheld,
  describeOpen,
  describeUnhealthy,
  headlineOf,
  isDeadEnd,
  isIll,
} from "./headline.ts";

/** One thing worth an Event and a log line. */
export interface News {
  readonly isWarning: boolean;
  readonly reason: string;
  readonly message: string;
}

/** One change of a sync's report, and the outcomes that led to it. */
export interface Step {
  readonly sync: string;
  readonly before: Report;
  readonly after: Report;
  readonly outcomes: readonly Outcome[];
}

const MOST_SINGLY = 3;
const MOST_EVENT_CHARS = 1000;

/** A handful of items however large the pass, and none if nothing changed. */
export function newsOf(step: Step): News[] {
  return [suspension, changes, skippedHooks, repairs, openDrift, holds, failure, waits, health]
    .flatMap((tell) => tell(step))
    .map((news) => ({ ...news, message: printable(news.message, MOST_EVENT_CHARS) }));
}

function info(reason: string, message: string): News {
  return { isWarning: false, reason, message };
}

function warning(reason: string, message: string): News {
  return { isWarning: true, reason, message };
}

export function suspension({ before, after }: Step): News[] {
  const [was, is] = [before.activity === "suspended", after.activity === "suspended"];
  if (was === is) return [];
  return [is ? info("Suspended", "Writes to members have stopped.") : info("Resumed", "Writes to members go on.")];
}

function changes({ sync, before, after, outcomes }: Step): News[] {
  const parts = CHANGES.filter((action) => action !== "repaired").flatMap((action) => {
    const names = only(outcomes, action).map(({ ref }) => formatRef(ref));
    return names.length > 0 ? [`${action} ${listSome(names, 5)}`] : [];
  });
  if (parts.length > 0) return [info("Applied", `${shortId(after.attemptedRevision)}: ${parts.join("; ")}`)];
  const recovered = !before.outage && before.errors.length > 0 && after.errors.length === 0;
  return recovered ? [info("Recovered", headlineOf(after, sync).message)] : [];
}

function skippedHooks({ outcomes }: Step): News[] {
  const told = only(outcomes, "skipped").map(({ ref, reason }) => `${formatRef(ref)}: ${reason}`);
  return told.length > 0 ? [info("HooksSkipped", listSome(told, MOST_SINGLY))] : [];
}

export function repairs({ outcomes }: Step): News[] {
  const told = only(outcomes, "repaired").map((it) => describeDrift(driftEntry(it)));
  const messages =
    told.length > MOST_SINGLY
      ? [`Repaired ${count(told.length, "object")}: ${listSome(told, MOST_SINGLY)}`]
      : told.map((it) => `Repaired: ${it}`);
  return messages.map((message) => warning("DriftRepaired", message));
}

function openDrift({ before, after }: Step): News[] {
  const fresh = after.drift.open.filter((open) => !before.drift.open.some((it) => isEqual(it, open)));
  return fresh.slice(0, MOST_SINGLY).map((open) => warning(open.fighting ? "Fighting" : "Drifted", describeOpen(open)));
}

export function holds({ sync, before, after }: Step): News[] {
  const isHeld = after.heldId !== undefined && after.heldId !== before.heldId && !approvesManifests(after);
  const isWithheld = after.withheld !== undefined && (!before.withheld || after.withheld.id !== before.withheld.id);
  return [
    ...(isHeld ? [warning("PrunesHeld", describeHeld(after, sync))] : []),
    ...(isWithheld ? [warning("ManifestsWithheld", describeWithheld(after, sync))] : []),
    ...(after.plan && after.plan.id !== before.plan?.id
      ? [info("ApprovalNeeded", `${describePlan(after.plan)} ${approvePlan(sync)}`)]
      : []),
  ];
}

function waits({ sync, before, after }: Step): News[] {
  const { activity, waiting } = after;
  const isTold = before.waiting?.reason === waiting?.reason && before.waiting?.overdue === waiting?.overdue;
  if (!waiting || isTold || waiting.reason === "ApprovalNeeded" || (activity !== "waiting" && activity !== "syncing"))
    return [];
  return [(isDeadEnd(after) || waiting.overdue ? warning : info)(waiting.reason, describeWait(waiting, sync))];
}

/** Every rollout passes through Progressing, so that alone is no news. */
function health({ before, after }: Step): News[] {
  if (isIll(before) ? after.health !== "Healthy" : !isIll(after)) return [];
  return [isIll(after) ? warning("Unhealthy", describeUnhealthy(after)) : info("Healthy", describeUnhealthy(after))];
}

/** The outage of a whole cluster is told once, and not by each of its syncs. */
function failure({ sync, before, after }: Step): News[] {
  if (after.outage || after.errors.length === 0 || isEqual(before.errors, after.errors)) return [];
  const { reason, message } = headlineOf(after, sync);
  return [warning(reason, message)];
}
