// Which revision a sync with `promoteFrom` is to be at, and what the next one waits for.

import { groupBy, maxBy, minBy } from "es-toolkit";
import ms from "ms";
import { shortId } from "../model/source.ts";
import { count, listSome, timestamp } from "../model/text.ts";
import type { Awaited, Promotion } from "../state/promotion.ts";
import { isRejected, openSpell, soakEndMs, type DatedCommit, type Spell } from "../state/proof.ts";
import type { Progress, WaitReason } from "../state/report.ts";
import type { Wait } from "../state/wait.ts";
import { counterpart, translator, type Follower } from "./stage-sources.ts";

/** One entry of `promoteFrom`. */
export interface Stage {
  readonly name: string;
  /** Undefined until it has something to say about the present. */
  readonly progress: Progress | undefined;
  /** Words that follow its name. */
  readonly whyNotReady: string;
  /** Set if other settings are declared for it, and its status does not say so yet. */
  readonly isOutdated: boolean;
}

export interface PromotionFacts extends Omit<Follower, "named"> {
  readonly name: string;
  readonly stages: readonly Stage[];
  readonly soakMs: number;
  readonly promotion: Promotion;
  /** Commits that have been taken back: by a force-push, or in a stage further up. */
  readonly offRef: ReadonlySet<string>;
  /** How long new settings wait, since those of the earlier stage may be right behind them. */
  readonly settlingMs: number;
  readonly nowMs: number;
}

/** A commit, and the digest of the settings that go with it. Without one, they are the declared ones. */
export interface Candidate extends DatedCommit {
  readonly settings: string | undefined;
}

/** One stage's spell at one commit. */
interface Showing extends DatedCommit {
  readonly stage: Stage;
  readonly spell: Spell;
}

interface Prospect extends Candidate {
  /** From when it may be taken, and the stage that is last to allow that. */
  readonly fromMs: number;
  readonly last: Showing;
}

/** Settings that one commit declares for two stages reach them within this time. */
export const SETTLING_MS = 2000;
/** An earlier stage that has not confirmed its soak by so long after its end is not being watched. */
export const CONFIRMATION_MS = 5000;

/** The newest revision that has soaked, or else the one that was taken last. */
export function targetOf(facts: PromotionFacts): Candidate | undefined {
  const ripe = prospectsOf(facts).filter(({ fromMs }) => fromMs === -Infinity);
  const newest = maxBy(ripe, (it) => rank(it, facts));
  const { taken } = facts.promotion;
  const found = newest ?? taken;
  return found && { id: found.id, atMs: Math.max(found.atMs, taken?.atMs ?? 0), settings: found.settings };
}

/** Of two at one commit, the one with the newer settings is the newer. */
function rank({ id, atMs, settings }: Candidate, { head, promotion }: PromotionFacts): number {
  const order = (promotion.pending ?? []).findIndex((it) => it.settings === settings);
  return (id === head ? 2 ** 44 : atMs) + order / 64;
}

/** The revisions after the one that was taken, at which every stage has soaked or is soaking. */
function prospectsOf(facts: PromotionFacts): Prospect[] {
  const { head, offRef, promotion } = facts;
  const { taken, pending = [] } = promotion;
  const byStage = facts.stages.map((stage) => groupBy(showingsOf(stage, facts), ({ id }) => id));
  return Object.keys(byStage[0] ?? {}).flatMap((id) => {
    const showings = byStage.map((it) => it[id] ?? []);
    const commit = { id, atMs: Math.max(...showings.flat().map(({ atMs }) => atMs)) };
    const isNewer = id === head || id === taken?.id || commit.atMs > (taken?.atMs ?? -1);
    // Guard: a stage does not go back to an older commit, nor to one that has left its ref.
    if (!isNewer || offRef.has(id)) return [];
    return settingsAt(commit, facts).flatMap((declared) => {
      const isNew = pending.some((it) => it === declared);
      if (id === taken?.id && !isNew) return [];
      const soonest = showings.map((all) =>
        minBy(
          all.map((last) => ({ last, fromMs: allowedFromMs(last, isNew ? declared : undefined, facts) })),
          ({ fromMs }) => fromMs,
        ),
      );
      const slowest = soonest.every((it) => it !== undefined) && maxBy(soonest, ({ fromMs }) => fromMs);
      return slowest && slowest.fromMs < Infinity ? [{ ...commit, ...slowest, settings: declared.settings }] : [];
    });
  });
}

function showingsOf(stage: Stage, facts: PromotionFacts): Showing[] {
  return (stage.progress?.proof?.spells ?? []).flatMap((spell) => {
    // Guard: a release that was rolled back is not promoted.
    if (spell.isRetry) return [];
    const own = translator(followerOf(facts), spell.sources);
    return spell.commits.flatMap(({ id: theirs, atMs }) => {
      const id = own(theirs);
      return id === undefined ? [] : [{ id, atMs, stage, spell }];
    });
  });
}

function followerOf(facts: PromotionFacts): Follower {
  return { ...facts, named: (facts.promotion.pending ?? []).map(({ id }) => id) };
}

/** The settings that may go with a commit, the oldest first. There are several if they changed while the head did not. */
export function settingsAt(
  { id, atMs }: DatedCommit,
  { head, promotion: { taken, pending = [] } }: Pick<PromotionFacts, "head" | "promotion">,
): Candidate[] {
  const last = pending.findLast((it) => id === head || id === it.id || atMs >= it.atMs);
  if (last) return pending.filter((it) => it.id === last.id);
  return taken ? [taken] : pending.length > 0 ? [] : [{ id, atMs, settings: undefined }];
}

/** -Infinity if the spell allows it now, and Infinity if it never will as things are. */
function allowedFromMs(
  { stage, spell }: Showing,
  declared: DatedCommit | undefined,
  { soakMs, settlingMs, nowMs }: PromotionFacts,
): number {
  // Guard: only time that the earlier stage has watched counts towards a soak.
  const hasSoaked = spell.healthyMs >= soakMs;
  const soakedMs = hasSoaked ? -Infinity : (soakEndMs(spell, soakMs) ?? Infinity);
  if (!declared) return soakedMs;
  // The earlier stage must have been on its own newest settings when these were declared.
  const endedMs = spell.endedMs ?? (stage.isOutdated ? 0 : stage.progress?.proof?.applied?.outdatedMs);
  if (endedMs !== undefined) return endedMs >= declared.atMs + SETTLING_MS ? soakedMs : Infinity;
  const settledMs = declared.atMs + settlingMs;
  return nowMs >= settledMs ? soakedMs : Math.max(soakedMs, settledMs);
}

/** What keeps the sync from its head and its declared settings, once it is at `target`. */
export function promotionWait(facts: PromotionFacts, target: Candidate | undefined): Wait | undefined {
  const { head, stages, promotion, soakMs, nowMs } = facts;
  const declared = promotion.pending?.at(-1);
  if (target?.id === head && (!declared || declared.settings === target.settings)) return undefined;
  const stranger = stages.find((it) => !followsSameSource(it, facts));
  if (stranger) {
    const repos = `${stranger.name} follows ${stranger.progress?.source.repo}, and this sync ${facts.sources[0]?.repo}`;
    const message = `Nothing can be promoted: ${repos}. Give them one source, or correct "promoteFrom".`;
    return stageWait("StageSourceDiffers", message, { revision: head, sync: stranger.name });
  }

  const later = prospectsOf(facts).filter((it) => !target || rank(it, facts) > rank(target, facts));
  const next = minBy(later, ({ fromMs }) => fromMs);
  const subject = (id: string): string => `${shortId(id)}${id === target?.id ? " with its new settings" : ""}`;
  if (next && next.fromMs > nowMs - CONFIRMATION_MS) {
    const { name: sync, progress } = next.last.stage;
    const { cutShort } = progress?.proof ?? {};
    const names = listSome(
      stages.map(({ name }) => name),
      3,
    );
    const message = `${subject(next.id)} is soaking in ${names}, until ${endOfSoak(next.fromMs)}.${churn(sync, cutShort, soakMs)}`;
    const wait = stageWait("Soaking", message, { revision: next.id, sync, soakMs, cutShort });
    return { ...wait, untilMs: next.fromMs };
  }

  const failed = stages.find(({ progress }) => progress && (hasFailed(progress) || isRejected(progress.proof)));
  const behind = stages.filter((it) => presentCommit(it, facts) !== head);
  const holder = failed ?? next?.last.stage ?? behind[0] ?? stages.find((it) => !isSoaked(it, soakMs)) ?? stages[0];
  if (!holder) return undefined;
  const { cutShort } = holder.progress?.proof ?? {};
  const why = whyNot(holder, facts) + (failed ? "" : churn(holder.name, cutShort, soakMs));
  const message = `${subject(head)} waits for ${holder.progress?.object ?? holder.name}, ${why}`;
  const awaited = { revision: head, sync: holder.name, soakMs, cutShort };
  return {
    ...stageWait(failed ? "StageFailed" : "StageNotReady", message, awaited),
    dependencies: { blocking: [holder.name], behind: behind.map(({ name }) => name), all: [] },
  };
}

export function endOfSoak(atMs: number): string {
  return timestamp(new Date(Math.ceil(atMs / 1000) * 1000));
}

/** It is never overdue: the stage that is at fault calls for attention itself. */
export function stageWait(reason: WaitReason, message: string, awaited: Awaited): Wait {
  return { reason, message, awaited, untilMs: Infinity };
}

/** A commit that waits in front of it does not make a failure go away. */
export function hasFailed({ errors, health, ailing }: Progress): boolean {
  return errors.length > 0 || health === "Degraded" || ailing?.overdue === true;
}

function isSoaked({ progress }: Stage, soakMs: number): boolean {
  return (openSpell(progress?.proof)?.healthyMs ?? -1) >= soakMs;
}

function followsSameSource({ progress }: Stage, { sources: [own] }: PromotionFacts): boolean {
  const theirs = progress?.proof?.applied;
  return !own || !theirs || theirs.outdatedMs !== undefined || counterpart(own, theirs.sources) !== undefined;
}

/** The commit that the stage has let in last, in the sync's own terms. */
function presentCommit({ progress }: Stage, facts: PromotionFacts): string | undefined {
  const applied = progress?.proof?.applied;
  return applied && translator(followerOf(facts), applied.sources)(applied.id);
}

/** What the earlier stages have now, soaked or not. Where they differ, that is the oldest. */
export function presentOf(facts: PromotionFacts): DatedCommit | undefined {
  const all = facts.stages.flatMap((stage) => {
    const [id, applied] = [presentCommit(stage, facts), stage.progress?.proof?.applied];
    return id !== undefined && applied ? [{ id, atMs: applied.atMs }] : [];
  });
  return all.length === facts.stages.length ? minBy(all, ({ atMs }) => atMs) : undefined;
}

/** The stages that have not soaked this commit, and how long each has been Healthy at it, if at all. */
export function unsoaked(id: string, facts: PromotionFacts): { name: string; healthyMs: number | undefined }[] {
  return facts.stages.flatMap((stage) => {
    const spells = showingsOf(stage, facts).flatMap((it) => (it.id === id ? it.spell : []));
    if (spells.some(({ healthyMs }) => healthyMs >= facts.soakMs)) return [];
    const [spell] = spells;
    const sinceMs = spell?.watcher === undefined ? 0 : facts.nowMs - spell.countedMs;
    return [{ name: stage.name, healthyMs: spell && Math.min(spell.healthyMs + sinceMs, facts.soakMs) }];
  });
}

function whyNot(stage: Stage, facts: PromotionFacts): string {
  const { progress, whyNotReady } = stage;
  const { proof } = progress ?? {};
  const advice = `To take it anyway, run "setpoint promote ${facts.name} ${facts.head}".`;
  if (!progress) return whyNotReady;
  if (progress.errors.length === 0 && isRejected(proof)) return `which has rolled this release back before. ${advice}`;
  if (hasFailed(progress) || progress.activity !== "idle" || progress.health !== "Healthy") return whyNotReady;
  if (progress.drift.open.length > 0 || progress.readiness?.failedCheck !== undefined) return whyNotReady;
  if (progress.pin !== undefined) return `which is pinned to ${shortId(progress.pin)}.`;
  if (!proof?.applied) return "which no agent has watched yet.";
  if (presentCommit(stage, facts) !== facts.head) {
    const [own, ref] = [facts.sources[0]?.ref, progress.source.ref];
    const follows = ref === undefined || ref === own ? "" : `follows ${ref}, `;
    return `which ${follows}is at ${shortId(proof.applied.id)}${follows && ","} and is not known to have been Healthy at that.${follows && ` ${advice}`}`;
  }
  if (facts.offRef.has(facts.head)) return `and a stage before that has taken it back. ${advice}`;
  return isSoaked(stage, facts.soakMs)
    ? "which has yet to take its own new settings."
    : "which no agent is watching. That time does not count towards the soak.";
}

function churn(sync: string, cutShort = 0, soakMs: number): string {
  if (cutShort < 2 || soakMs === 0) return "";
  return ` The ${count(cutShort, "release")} before it did not last the soak of ${ms(soakMs)} in ${sync}.`;
}

/** Why nothing will ever be promoted, if that is so. `awaitedBy` gives the syncs that one waits for, if it exists. */
export function deadEnd(
  { name, head, stages }: Pick<PromotionFacts, "name" | "head"> & { readonly stages: readonly string[] },
  awaitedBy: ReadonlyMap<string, readonly string[] | undefined>,
): Wait | undefined {
  const missing = stages.find((it) => it !== name && !awaitedBy.get(it));
  if (missing !== undefined) {
    const message = `Waiting for ${missing}, which does not exist. Declare it, or correct "promoteFrom".`;
    return stageWait("StageNotFound", message, { revision: head, sync: missing });
  }
  const paths = new Map(stages.map((it) => [it, [name, it]]));
  for (const [at, path] of paths)
    for (const next of awaitedBy.get(at) ?? []) if (!paths.has(next)) paths.set(next, [...path, next]);
  const cycle = paths.get(name);
  if (!cycle) return undefined;
  const message = `The syncs wait for each other: ${cycle.join(" → ")}. Break the cycle in "promoteFrom" or "dependsOn".`;
  return stageWait("StageCycle", message, { revision: head, sync: cycle[1] });
}
