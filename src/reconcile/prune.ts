import { omit } from "es-toolkit";
import type { ListFailures } from "../applyset/observe.ts";
import { declarationOfSet, type Declaration } from "../claims/declaration.ts";
import type { PartialAnswer } from "../claims/inquiry.ts";
import { factsOf, type StaleObject } from "../claims/question.ts";
import { withHooks } from "../desired/desired.ts";
import { madeAtInstallAmong } from "../guards/guards.ts";
import type { Hooks } from "../hooks/run.ts";
import type { Call } from "../kube/client.ts";
import { tagOf } from "../model/digest.ts";
import { keyOf, kindId } from "../model/identity.ts";
import type { Live } from "../model/live.ts";
import type { LeftOut, Rendered } from "../model/manifest.ts";
import { ANNOTATION } from "../model/names.ts";
import { only, type Outcome } from "../model/outcome.ts";
import { deletionPolicy } from "../objects/markers.ts";
import { joinScopes, scopeOf } from "../objects/placement.ts";
import { changedScopeSettings, newlySkipped, releasesOf, skippedDigest } from "../prune/accidental-removal.ts";
import { planPrune, type PruneFacts, type PrunePlan } from "../prune/plan.ts";
import { supersededAmong } from "../prune/superseded.ts";
import type { Renders } from "../render/renders.ts";
import { scopeSettingsOf } from "../settings/digests.ts";
import type { SyncSettings } from "../settings/schema.ts";
import type { ApprovedPrunes } from "../state/journal.ts";
import { CLUSTER_CHANGED } from "../state/move.ts";
import type { SyncState } from "../state/reducer.ts";
import type { StateStore } from "../state/store.ts";
import type { Wait } from "../state/wait.ts";
import type { Target } from "../target/target.ts";
import type { PlacedCommit } from "./revision.ts";

/** How a pass's prune went. */
export interface Pruned {
  readonly outcomes: readonly Outcome[];
  /** Some stale members have not been judged. */
  readonly isUnfinished: boolean;
  readonly wait?: Wait | undefined;
  /** The other syncs on whose word some stale member stays. */
  readonly claimants: readonly string[];
  readonly approved?: ApprovedPrunes | undefined;
}

export interface PruneSeams {
  readonly renders: Pick<Renders, "recall">;
  readonly target: Target;
  readonly store: StateStore;
  readonly askOthers: AskOthers;
  /** For a sync that deployed to other clusters before. */
  readonly reviewLeft?: (terms: LeftTerms, call: Call) => Promise<LeftReview>;
}

export interface LeftTerms {
  readonly how: "prune" | "release";
  /** Whether some declared object could not be made in the present cluster. */
  readonly isOnlyCopy: boolean;
}

export interface LeftReview {
  /** What is held there. */
  readonly outcomes: readonly Outcome[];
  /** Prunes that, once it is approved. */
  end(): Promise<Outcome[]>;
}

/** Asks what other syncs say of stale members. The answer may cover only some, as when those syncs are slow to render. */
export type AskOthers = (
  stale: readonly StaleObject[],
  commitId: string,
  own: Declaration,
  signal: AbortSignal,
) => Promise<PartialAnswer>;

interface PruneTerms extends Pick<PruneFacts, "applyFailed" | "approval"> {
  readonly unlisted: ListFailures;
  /** Whether a pin goes back to a revision that has run. */
  readonly isReturn: boolean;
  /** Whether the agent has set that pin. */
  readonly isUnattended: boolean;
  readonly hooks: Hooks;
}

export const PUT_OFF: Pruned = { outcomes: [], isUnfinished: true, claimants: [] };

/** Prunes what the commit no longer declares, and narrows the scope to what is left. */
export async function pruneStale(
  settings: SyncSettings,
  { renders, target, store, askOthers, reviewLeft }: PruneSeams,
  { commit, rendered, desired, newer }: PlacedCommit,
  { unlisted, applyFailed, approval, isReturn, isUnattended, hooks }: PruneTerms,
  call: Call,
): Promise<Pruned> {
  const { set } = target;
  const declared = withHooks(desired);
  const staleNow = (): Live[] => set.stale(store.state.record.scope, declared);
  const stale = staleNow();
  // The commit that waits may bring them back, as a revert does.
  if (newer && stale.length > 0) return PUT_OFF;

  // What a chart made at its install stays for good, and must not have every pass ask every other sync.
  const isAnyInQuestion = stale.length > madeAtInstallAmong(stale, declared.values()).size;
  const objects = await set.describe(stale, call);
  const { cluster, left } = store.state.record;
  const own = { ...declarationOfSet(settings, declared, set.namespace), cluster };
  const answer = await askOthers(isAnyInQuestion ? objects : [], commit.id, own, call.signal);
  const answered = isAnyInQuestion ? answer.keys : new Set(stale.map(keyOf));
  const isAnswered = (live: Live): boolean => answered.has(keyOf(live));
  const message = `Waiting for ${answer.pending ?? "the other syncs"} to say what has moved there, before pruning.`;
  const wait = { reason: "WaitingForSync", message } as const;
  if (stale.length > 0 && !stale.some(isAnswered)) return { ...PUT_OFF, wait };

  // A return to a revision that has run takes back a change of settings, and with it what that created.
  const isExplained =
    isReturn && store.state.record.scopeSettings?.serviceAccount === scopeSettingsOf(settings).serviceAccount;
  const suspicion =
    isAnyInQuestion && !isExplained ? await suspicionOf(settings, store.state, rendered, renders) : undefined;
  const keysOf = ({ ref }: LeftOut): string[] =>
    [ref.namespace || settings.targetNamespace, ""].map((namespace) => keyOf({ ...ref, namespace }));
  const leftOut = new Set(rendered.leftOut?.flatMap(keysOf));
  const isOnlyCopy = applyFailed && [...desired.keys()].some((key) => !set.members.index.get(key));
  const elsewhere =
    left && (await reviewLeft?.({ how: settings.prune === true ? "prune" : "release", isOnlyCopy }, call));
  let [isUnfinished, isApproved] = [false, false];
  const plan = async (): Promise<PrunePlan> => {
    const all = staleNow();
    // Guard: an automatic rollback deletes no storage, however it is marked.
    const judged = all.filter(isAnswered).map((live) => (isUnattended ? withoutConsent(live) : live));
    const { holds, waiting, memberCount } = store.state.record;
    isUnfinished = judged.length < all.length;
    const planned = planPrune(judged, {
      ...(await set.inspect(judged, call)),
      ...factsOf(answer.claims, objects, settings.name),
      fromInstall: madeAtInstallAmong(judged, declared.values()),
      interpreted: { tools: settings.interpret ?? [], leftOut },
      policy: rendered.isPruneOff ? { ...settings, prune: false } : settings,
      holds,
      waiting,
      memberCount,
      // Guard: after a change of cluster, nothing is pruned in the new one either.
      suspicion: left ? CLUSTER_CHANGED : suspicion,
      heldElsewhere: only(elsewhere?.outcomes ?? [], "held"),
      superseded: suspicion === undefined || left ? undefined : supersededAmong(judged, declared.values()),
      isPartial: unlisted.size > 0 || isUnfinished,
      applyFailed,
      unserved: applyFailed ? [...desired.values()].filter((it) => !set.cluster.discovery.kind(kindId(it))) : [],
      approval: isUnfinished ? undefined : approval,
    });
    isApproved ||= planned.isApproved === true;
    return planned;
  };
  const wereHeld = store.state.record.holds.tags;
  const here = await hooks.aroundPrune(plan, (it) => target.prune(it, call));
  const there = (isApproved ? await elsewhere?.end() : elsewhere?.outcomes) ?? [];
  const outcomes = [...here, ...there];
  const ended = only([...here.filter(({ ref }) => wereHeld.has(tagOf(keyOf(ref)))), ...there], "pruned", "released");
  const approved = isApproved && approval !== undefined ? { id: approval, outcomes: ended } : undefined;
  const claimants = [...new Set(answer.claims.map(({ sync }) => sync))].filter((sync) => sync !== settings.name);
  if (isUnfinished) {
    // Or a mass deletion could pass under `pruneLimit` in two halves.
    const { scope, skipped, memberCount } = store.state.record;
    store.dispatch({
      type: "ScopeNarrowed",
      scope,
      skipped,
      memberCount: memberCount - only(here, "pruned").length,
    });
    return { outcomes, isUnfinished, wait, claimants, approved };
  }

  // What was approved may be waiting for that hook.
  if (!only(outcomes, "failed").some(({ error }) => error.reason === "HookFailed"))
    store.dispatch({ type: "ApprovalUsed", usedApproval: approval });
  // The reasons for suspicion are forgotten only once every member that they could concern has been seen and held.
  if (unlisted.size === 0) {
    const releases = releasesOf(undefined, rendered);
    store.dispatch({ type: "RemovalsJudged", scopeSettings: scopeSettingsOf(settings), releases });
  }
  if (unlisted.size === 0 && !applyFailed) {
    const scope = joinScopes(scopeOf(declared.values()), scopeOf(staleNow()));
    store.dispatch({ type: "ScopeNarrowed", scope, memberCount: desired.size, skipped: skippedDigest(rendered) });
    set.members.retain(set.setId, scope.kinds);
  }
  return { outcomes, isUnfinished, claimants, approved };
}

/** The marker that lets data be deleted speaks of an object that a person takes out of Git. */
function withoutConsent(live: Live): Live {
  const isMarked = deletionPolicy(live.markers) === "delete";
  return isMarked ? { ...live, markers: omit(live.markers, [ANNOTATION.deletionPolicy]) } : live;
}

/** A reason to think that members have dropped out by mistake. */
async function suspicionOf(
  settings: SyncSettings,
  { record, progress: { revision } }: SyncState,
  rendered: Rendered,
  renders: PruneSeams["renders"],
): Promise<string | undefined> {
  const changed =
    changedScopeSettings(record.scopeSettings, scopeSettingsOf(settings)) ??
    releasesOf(record.releases, rendered)?.replaced;
  if (changed || rendered.skipped.length === 0 || skippedDigest(rendered) === record.skipped) return changed;
  const before = revision === undefined ? undefined : await renders.recall(revision).catch(() => undefined);
  return newlySkipped(before?.rendered, rendered);
}
