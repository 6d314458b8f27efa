// Whose turn it is in a rollout in steps. The rule goes by the order of names, so shards and restarts need no lock.

import { groupBy, maxBy, partition } from "es-toolkit";
import { commitOf } from "../model/source-id.ts";
import { shortId } from "../model/source.ts";
import type { Awaited } from "../state/promotion.ts";
import { openSpell, soakEndMs } from "../state/proof.ts";
import { isSynced, type Progress, type WaitReason } from "../state/report.ts";
import { withoutStageWait, type Wait } from "../state/wait.ts";
import { CONFIRMATION_MS, endOfSoak, hasFailed, stageWait } from "./promotion.ts";

export interface Step {
  readonly of: string;
  readonly index: number;
  readonly atOnce?: number | string | undefined;
}

/** As much of a member's state as the others go by. */
export interface Standing {
  /** The commits of its own repository that it has let in last, and tried last. */
  readonly commit?: string | undefined;
  readonly tried?: string | undefined;
  /** With `promoteFrom`: when the commit that it has taken was the head. */
  readonly takenMs?: number | undefined;
  /** Whether it is Synced and Healthy with its declared settings. */
  readonly isWell: boolean;
  /** Whether it has let in a release that has not been Healthy yet. */
  readonly isUnderWay: boolean;
  /** A rollback stands until the member's next release, and any other failure only for what it has tried. */
  readonly failure?: "rolledBack" | "tried" | "earlier" | undefined;
  /** Words that follow its name, if it has failed or will not move by itself. */
  readonly why?: string | undefined;
  readonly spell?: { readonly healthyMs: number; readonly startMs: number | undefined } | undefined;
}

export interface Member {
  readonly name: string;
  readonly step: Step;
  /** The same for those that follow one ref of one repository. */
  readonly source: string;
  readonly standing: Standing;
}

/** What the members that ask are about to take. */
export interface Goal {
  readonly source: string;
  /** Of their own repository. */
  readonly commit: string;
  /** With `promoteFrom`: when it was the head. */
  readonly atMs?: number | undefined;
  readonly soakMs: number;
}

export const UNKNOWN: Standing = { isWell: false, isUnderWay: false };
const OWN_GATES = new Set(["WindowClosed", "ApprovalNeeded", "DependencyNotFound", "DependencyCycle"]);

/** `isOutdated`: other settings are declared for it than its status is of. */
export function standingOf(whole: Progress | undefined, whyNotReady: string, isOutdated: boolean): Standing {
  if (!whole) return UNKNOWN;
  const progress = withoutStageWait(whole);
  const { activity, waiting, pin, ahead, errors, proof, attemptedRevision } = progress;
  const [applied, spell] = [proof?.applied, openSpell(proof)];
  const isBehind = isOutdated || applied?.outdatedMs !== undefined || ahead !== undefined;
  const byHand = pin !== undefined && proof?.rejected && `which was rolled back to ${shortId(pin)}.`;
  const isRolledBack = !!byHand || errors.some(({ reason }) => reason === "RolledBack");
  const hasTried = activity !== "waiting" && !isOutdated;
  const failure = isRolledBack ? "rolledBack" : hasFailed(progress) ? (hasTried ? "tried" : "earlier") : undefined;
  const isStuck = activity === "suspended" || progress.drift.open.length > 0 || OWN_GATES.has(waiting?.reason ?? "");
  const held = pin !== undefined && ahead ? `which is pinned to ${shortId(pin)}.` : undefined;
  return {
    commit: applied && commitOf(applied.id),
    tried: attemptedRevision && commitOf(attemptedRevision),
    takenMs: progress.promotion?.taken?.atMs,
    isWell: isSynced(progress) && !isBehind && spell !== undefined && spell.commits[0]?.id === applied?.id,
    isUnderWay: applied !== undefined && !applied.isUp,
    failure,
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
    const failed = peers.find((it) => hasFailedAt(it, goal));
    const stopped = failed && stoppedBy(failed);
    const lacking = peers.filter((it) => !hasArrived(it, goal));
    const waitOf = turns(peers, lacking);
    // One that is under way has its place already, and the new revision may be what mends it.
    for (const it of peers)
      waits.set(it.name, earlier ?? (it.standing.isUnderWay || it === failed ? undefined : (stopped ?? waitOf(it))));
    const own = stopped ?? unfinished(lacking) ?? soaking(peers, goal, nowMs);
    const isWeaker = earlier?.reason === "Soaking" && (own?.untilMs ?? 0) > (earlier.untilMs ?? 0);
    if (!earlier || isWeaker || (stopped && earlier.reason !== "RolloutStopped")) earlier = own;
  }
  return waits;
}

function isAtGoal({ source, standing }: Member, goal: Goal, commit: string | undefined): boolean {
  if (source !== goal.source || commit === goal.commit) return true;
  return commit === standing.commit && (standing.takenMs ?? 0) > (goal.atMs ?? Infinity);
}

function hasArrived(member: Member, goal: Goal): boolean {
  return member.standing.isWell && isAtGoal(member, goal, member.standing.commit);
}

function hasFailedAt(member: Member, goal: Goal): boolean {
  const { failure, tried } = member.standing;
  return failure === "rolledBack" || (failure === "tried" && isAtGoal(member, goal, tried));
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
  const stuck = lacking.find(({ standing }) => standing.why !== undefined && standing.failure === undefined);
  const first = stuck ?? lacking[0];
  if (!first) return undefined;
  const what = limit ? `its turn in ${titleOf(first)}, ${limit}` : titleOf(first);
  const cause = stuck ? ` That waits for ${stuck.name}, ${stuck.standing.why}` : "";
  return waitFor(first, "WaitingForStep", `waits for ${what}.${cause}`, { sync: stuck?.name });
}

/** The places go to those that are under way, and then to the first by name that lack the revision. */
function turns(peers: readonly Member[], lacking: readonly Member[]): (it: Member) => Wait | undefined {
  const line = partition(lacking, ({ standing }) => standing.isUnderWay).flat();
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
