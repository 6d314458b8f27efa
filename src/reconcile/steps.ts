// Whose turn it is in a rollout in steps. The rule goes by the order of names, so shards and restarts need no lock.

import { groupBy, maxBy, sortBy } from "es-toolkit";
import { shortId } from "../model/source.ts";
import type { Awaited } from "../state/promotion.ts";
import { openSpell, soakEndMs } from "../state/proof.ts";
import { isSynced, type Progress, type WaitReason } from "../state/report.ts";
import { withoutStageWait, type Wait } from "../state/wait.ts";
import { CONFIRMATION_MS, endOfSoak, hasFailed, stageWait } from "./promotion.ts";
import { tipsOf, type Tips } from "./stage-sources.ts";

export interface Step {
  readonly of: string;
  readonly index: number;
  readonly atOnce?: number | string | undefined;
}

/** As much of a member's state as the others go by. */
export interface Standing {
  /** What it has let in last. */
  readonly tips: Tips;
  /** With `promoteFrom`: when the commit that it has taken was the head. */
  readonly takenMs?: number | undefined;
  /** Whether it is Synced and Healthy with its declared settings. */
  readonly isWell: boolean;
  /** Whether it has let in a release that has not been Healthy yet. */
  readonly isUnderWay: boolean;
  /** It stands until the member has tried something else, whichever commits come meanwhile. */
  readonly hasFailed?: boolean | undefined;
  /** Its cluster cannot be used. That is no fault of a release. */
  readonly isCutOff?: boolean | undefined;
  /** Words that follow its name, if it has failed or will not move by itself. */
  readonly why?: string | undefined;
  readonly spell?: { readonly healthyMs: number; readonly startMs: number | undefined } | undefined;
}

export interface Member {
  readonly name: string;
  readonly step: Step;
  readonly standing: Standing;
}

/** What the members that ask are about to take. */
export interface Goal {
  /** A member that follows none of these counts at its own newest revision. */
  readonly tips: Tips;
  /** With `promoteFrom`: when it was the head. */
  readonly atMs?: number | undefined;
  readonly soakMs: number;
}

export const UNKNOWN: Standing = { tips: {}, isWell: false, isUnderWay: false };
const OWN_GATES = new Set(["WindowClosed", "ApprovalNeeded", "DependencyNotFound", "DependencyCycle"]);

/** `isOutdated`: other settings are declared for it than its status is of. */
export function standingOf(whole: Progress | undefined, whyNotReady: string, isOutdated: boolean): Standing {
  if (!whole) return UNKNOWN;
  const progress = withoutStageWait(whole);
  const { activity, waiting, pin, ahead, proof } = progress;
  const [applied, spell] = [proof?.applied, openSpell(proof)];
  const isBehind = isOutdated || applied?.outdatedMs !== undefined || ahead !== undefined;
  const byHand = pin !== undefined && proof?.rejected && `which was rolled back to ${shortId(pin)}.`;
  const isCutOff = progress.outage !== undefined;
  const isStuck = activity === "suspended" || progress.drift.open.length > 0 || OWN_GATES.has(waiting?.reason ?? "");
  const held = pin !== undefined && ahead ? `which is pinned to ${shortId(pin)}.` : undefined;
  return {
    tips: applied ? tipsOf(applied.id, applied.sources) : {},
    takenMs: progress.promotion?.taken?.atMs,
    isWell: isSynced(progress) && !isBehind && spell !== undefined && spell.commits[0]?.id === applied?.id,
    isUnderWay: applied !== undefined && !applied.isUp,
    hasFailed: !!byHand || (hasFailed(progress) && !isCutOff),
    isCutOff,
    why: hasFailed(progress) || isStuck ? whyNotReady : byHand || held,
    spell: spell && { healthyMs: spell.healthyMs, startMs: soakEndMs(spell, 0) },
  };
}

/** A share is rounded down, as in Argo CD, but never to none. */
export function mostAtOnce({ atOnce = Infinity }: Step, size: number): number {
  if (typeof atOnce === "number") return atOnce;
  const share = Number.parseFloat(atOnce) / 100;
  return share === 0 ? 0 : Math.max(1, Math.floor(share * size));
}

/** What each member would have to wait for to take the goal, with no subject yet. They come by step, and within one by name. */
export function stepWaits(members: readonly Member[], goal: Goal, nowMs: number): Map<string, Wait | undefined> {
  const waits = new Map<string, Wait | undefined>();
  let earlier: Wait | undefined;
  for (const peers of Object.values(groupBy(members, ({ step }) => step.index))) {
    const failed = peers.find(({ standing }) => standing.hasFailed);
    const stopped = failed && stoppedBy(failed);
    const lacking = peers.filter((it) => !hasArrived(it, goal));
    const waitOf = turns(peers, lacking);
    // One that is under way has its place already. For it, and for one that has failed, the revision may be the cure.
    const ownWait = (it: Member): Wait | undefined =>
      it.standing.isUnderWay ? undefined : ((it.standing.hasFailed ? undefined : stopped) ?? waitOf(it));
    for (const it of peers) waits.set(it.name, earlier ?? ownWait(it));
    const own = stopped ?? unfinished(lacking) ?? soaking(peers, goal, nowMs);
    const isWeaker = earlier?.reason === "Soaking" && (own?.untilMs ?? 0) > (earlier.untilMs ?? 0);
    if (!earlier || isWeaker || (stopped && earlier.reason !== "RolloutStopped")) earlier = own;
  }
  return waits;
}

function hasArrived({ standing: { isWell, tips, takenMs = 0 } }: Member, goal: Goal): boolean {
  const isAtGoal = Object.entries(goal.tips).every(([source, id]) => (tips[source] ?? id) === id);
  return isWell && (isAtGoal || takenMs > (goal.atMs ?? Infinity));
}

/** Makes one of those the wait of a commit. */
export function ofCommit(wait: Wait, commitId: string): Wait {
  return { ...wait, message: `${shortId(commitId)} ${wait.message}`, awaited: { ...wait.awaited, revision: commitId } };
}

function waitFor({ name, step }: Member, reason: WaitReason, message: string, fields: Partial<Awaited>): Wait {
  return {
    ...stageWait(reason, message, { revision: "", step: step.index, ...fields }),
    dependencies: { blocking: [name], behind: [], all: [] },
  };
}

const titleOf = ({ step }: Member): string => `step ${step.index} of ${step.of}`;

function stoppedBy(failed: Member): Wait {
  const message = `has stopped in ${titleOf(failed)}, at ${failed.name}, ${failed.standing.why}`;
  return waitFor(failed, "RolloutStopped", message, { sync: failed.name });
}

/** It names no member that is getting on, or each that arrives would have all the others write their status. */
function unfinished(lacking: readonly Member[], limit = ""): Wait | undefined {
  const stuck = lacking.find(({ standing }) => standing.why !== undefined);
  const first = stuck ?? lacking[0];
  if (!first) return undefined;
  const what = limit ? `its turn in ${titleOf(first)}, ${limit}` : titleOf(first);
  const cause = stuck ? ` That waits for ${stuck.name}, ${stuck.standing.why}` : "";
  return waitFor(first, "WaitingForStep", `waits for ${what}.${cause}`, { sync: stuck?.name });
}

/** The places go to those that are under way, then to those that have failed, and then to the first by name. */
function turns(peers: readonly Member[], lacking: readonly Member[]): (it: Member) => Wait | undefined {
  const able = lacking.filter(({ standing }) => standing.isUnderWay || !standing.isCutOff);
  const line = sortBy(able, [({ standing }) => (standing.isUnderWay ? 0 : standing.hasFailed ? 1 : 2)]);
  const places = new Map(line.map((it, at) => [it, at]));
  const waits = new Map<number, Wait | undefined>();
  return (member) => {
    const most = mostAtOnce(member.step, peers.length);
    // Guard: no more members of a step are under way than `atOnce` allows.
    const isTurn = (places.get(member) ?? line.length) < most;
    if (isTurn) return undefined;
    const limit = most === 0 ? 'which only "setpoint promote" gives' : `which updates ${most} at a time`;
    const ahead = most === 0 ? [{ ...member, standing: UNKNOWN }] : line.slice(0, most);
    if (!waits.has(most)) waits.set(most, unfinished(ahead, limit));
    return waits.get(most);
  };
}

function soaking(peers: readonly Member[], { soakMs }: Goal, nowMs: number): Wait | undefined {
  const endOf = ({ standing }: Member): number => (standing.spell?.startMs ?? -Infinity) + soakMs;
  const rest = peers.filter(({ standing }) => (standing.spell?.healthyMs ?? 0) < soakMs);
  const unwatched = rest.find((it) => endOf(it) <= nowMs - CONFIRMATION_MS);
  if (unwatched) return unfinished([{ ...unwatched, standing: { ...UNKNOWN, why: "which no agent is watching." } }]);
  const last = maxBy(rest, endOf);
  if (!last) return undefined;
  const wait = waitFor(last, "Soaking", `is soaking in ${titleOf(last)}, until ${endOfSoak(endOf(last))}.`, { soakMs });
  return { ...wait, dependencies: undefined, untilMs: endOf(last) };
}
