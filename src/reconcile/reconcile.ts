import { noop } from "es-toolkit";
import type { ListFailures } from "../applyset/observe.ts";
import { withHooks } from "../desired/desired.ts";
import { orderOf } from "../desired/order.ts";
import { isBeforePreHooks, type HookTrigger } from "../hooks/plan.ts";
import type { Hooks } from "../hooks/run.ts";
import type { Call } from "../kube/client.ts";
import { asSyncError, type SyncError } from "../model/errors.ts";
import type { Rendered } from "../model/manifest.ts";
import { only } from "../model/outcome.ts";
import type { Revision } from "../model/revision.ts";
import { BrokenCommit, type Loaded, type PassRenders } from "../render/renders.ts";
import { withSecretMembers } from "../secrets/secret-members.ts";
import { renderSettingsHash } from "../settings/digests.ts";
import type { SyncSettings } from "../settings/schema.ts";
import { isSafeReturn } from "../state/history.ts";
import { NO_WORK, type PassResult } from "../state/pass-result.ts";
import type { Pause, Wait } from "../state/wait.ts";
import { refuseEmpty } from "../target/member-set.ts";
import { abortable } from "../time/waits.ts";
import { pruneStale, PUT_OFF, type PruneSeams } from "./prune.ts";
import type { PlacedCommit, RevisionPolicy } from "./revision.ts";
import { findLostMembers, recordEnforced, saveScope, widenScope } from "./scope.ts";
import { crdWait, hookWait, inputWait, pauseOf, showRenderIfSlow, showRolloutIfSlow } from "./waits.ts";
import { NotHealthyYet, requireHealth, rollOut, waitIn } from "./waves.ts";

/** What a pass works through. `run` and `sync` give it a real cluster and status; `diff` and previews a dry run. */
export interface Seams extends PruneSeams {
  readonly policy: RevisionPolicy;
  readonly renders: PassRenders;
  /** Puts the settings on record for a rollback, before anything is applied with them. */
  readonly keepSettings?: (placed: PlacedCommit, call: Call) => Promise<void>;
  /** Gives what the record is to have as `admitted`. */
  readonly digestOf?: (loaded: Loaded) => Promise<string | undefined>;
}

/** What people have asked of a pass, and who follows it. */
export interface PassRequest {
  /** `resync` is set only for one that no pass has answered yet. */
  readonly trigger: HookTrigger;
  readonly approval: string | undefined;
  readonly pin?: Revision | undefined;
  /** Set if the agent has set the pin, so that no person has seen what it deletes. */
  readonly isUnattended?: boolean;
  /** When a wait for a hook ends, in place of the sync's `timeout`. */
  readonly deadlineMs?: number | undefined;
  /** Hears, before the pass writes, what the newest commit has to wait for, and what is about to be rolled out. */
  readonly onChoice?: (wait: Wait | undefined, rendered: Rendered | undefined) => void;
  readonly onProgress?: (done: number, total: number) => void;
}

/** One pass of one sync. It waits for no member's health, and throws only when it is aborted. */
export async function reconcile(
  settings: SyncSettings,
  seams: Seams,
  request: PassRequest,
  call: Call,
): Promise<PassResult> {
  const { renders, target, store } = seams;
  const isResync = request.trigger.resync !== undefined;
  let placed: PlacedCommit | undefined;
  let newer: Pause | undefined;
  let stopShowing = noop;
  try {
    const chosen = await abortable(chooseCommit(settings, seams, isResync, call), call.signal);
    request.onChoice?.(chosen.wait, chosen.placed?.rendered);
    newer = chosen.wait && pauseOf(chosen.wait, "before", settings, store.state.progress);
    placed = chosen.placed;
    if (!placed) {
      await target.keepLastGood(call, isResync);
      return { ...NO_WORK, pause: newer };
    }

    // If another process has saved a chart's output first, its generated values may be in use: start again from those.
    if (!(await renders.save(placed.rendered, call))) return await reconcile(settings, seams, request, call);
    await seams.keepSettings?.(placed, call);
    const admitted = await seams.digestOf?.(placed);
    call.signal.throwIfAborted();
    const [renderSettings, clusterSecrets] = [renderSettingsHash(settings), placed.rendered.clusterSecrets?.slice()];
    store.dispatch({ type: "CommitAdmitted", renderSettings, clusterSecrets, admitted });
    const unlisted = await abortable(widenScope(target.set, store, placed.desired, isResync), call.signal);
    const [{ scope, secretMembers: before }, declared] = [store.state.record, withHooks(placed.desired)];
    const secretMembers = withSecretMembers(before, declared.values(), () => target.set.stale(scope, declared));
    store.dispatch({ type: "SecretMembersNoted", secretMembers });

    stopShowing = await showRolloutIfSlow(settings, store, placed.commit, isResync, call);
    return { ...(await deliver(settings, seams, placed, unlisted, request, call)), newer };
  } catch (error) {
    stopShowing();
    call.signal.throwIfAborted();
    if (target.desired !== placed?.desired) await target.keepLastGood(call);
    const wait = placed ? undefined : inputWait(settings, error);
    if (wait) return { ...NO_WORK, pause: pauseOf(wait, "before", settings, store.state.progress) };
    const commit = error instanceof BrokenCommit ? error.commit : placed?.commit;
    return { ...NO_WORK, commit, charts: placed?.rendered.charts, failure: asSyncError(error), newer };
  } finally {
    stopShowing();
  }
}

/** Chooses a commit, renders it and places it, and writes no member. `wait` is what the newest commit has to wait for. */
async function chooseCommit(
  settings: SyncSettings,
  { policy, renders, target, store }: Seams,
  isResync: boolean,
  call: Call,
): Promise<{ placed?: PlacedCommit; wait: Wait | undefined }> {
  const sinceMs = performance.now();
  const load = async (): Promise<{ loaded?: Loaded; wait: Wait | undefined }> => {
    const { commitId, wait } = await abortable(policy(), call.signal);
    if (commitId === undefined) return { wait };
    const stopShowing = showRenderIfSlow(store, commitId, call);
    return { loaded: await renders.load(commitId).finally(stopShowing), wait };
  };
  const [{ loaded, wait }] = await Promise.all([
    load(),
    findLostMembers(target.set, store, [settings.targetNamespace], sinceMs),
    target.set.cluster.discovery.refresh(isResync ? sinceMs : 0),
  ]);
  if (!loaded) return { wait };
  try {
    refuseEmpty(loaded.rendered, settings, store.state.record.scope.kinds.length > 0);
    const desired = await target.set.place(settings, loaded.rendered, target.desired, sinceMs);
    return { placed: { ...loaded, desired, order: orderOf(desired), newer: wait }, wait };
  } catch (error) {
    throw new BrokenCommit(loaded.commit, error);
  }
}

/** From the first hook to the last, or to the first thing that has to be waited for. */
async function deliver(
  settings: SyncSettings,
  seams: Seams,
  placed: PlacedCommit,
  unlisted: ListFailures,
  { trigger, approval, pin, isUnattended = false, deadlineMs, onProgress = () => undefined }: PassRequest,
  call: Call,
): Promise<PassResult> {
  const { target, store } = seams;
  const { commit, rendered, desired, order } = placed;
  const wait = hookWait(settings, store, placed, deadlineMs, call);
  const untilHealthy = (belowWave: number): Promise<void> => requireHealth(target, placed, belowWave, call.signal);
  const hooks = target.hooks(desired, { trigger, wait, untilHealthy, charts: rendered.charts }, call);

  if (desired.hooks) await saveScope(settings, store, commit, call);
  // Until the pre hooks have succeeded, it is the commit before that is enforced.
  if (store.state.record.enforcedCommit !== commit.id && isBeforePreHooks(desired.hooks, store.state.record.hooks))
    await target.keepLastGood(call);
  // A label may decide what a new pod is given or allowed, a hook's too.
  const labelled = await target.labelNamespace(desired, call);
  await hooks.pre();

  const withheld = await abortable(target.withhold(desired, order), call.signal);
  recordEnforced(settings, store, placed, withheld);
  await saveScope(settings, store, commit, call);
  const options = { isResync: trigger.resync !== undefined, unlisted, onProgress, showWait: crdWait(store, call) };
  const rollout = await target.enforce(desired, withheld, options, call);
  const stopped = await rollOut(target, rollout, hooks, placed, withheld, call.signal).catch(waitIn);
  const pause = stopped && pauseOf(stopped, "during", settings, store.state.progress, rollout.outcomes);
  await rollout.end();

  // What has left Git may be serving until its successor is up. A stalled rollout holds it, for a person to approve.
  const applyFailed = only(rollout.outcomes, "failed").length > 0 || pause?.waiting.overdue === true;
  const isReturn = pin !== undefined && isSafeReturn(store.state.progress, { ...pin, commit: commit.id });
  const judged = { unlisted: rollout.unlisted, applyFailed, approval, isReturn, isUnattended, hooks };
  const pruned = pause && !applyFailed ? PUT_OFF : await pruneStale(settings, seams, placed, judged, call);

  const isWhole = !pause && !pruned.wait && !applyFailed && rollout.unlisted.size === 0;
  const post = isWhole ? await postHooks(hooks, call.signal) : {};

  const outcomes = [...labelled, ...hooks.outcomes, ...rollout.outcomes, ...pruned.outcomes];
  const lastWait = pruned.wait ?? post.wait;
  return {
    commit,
    rendered,
    charts: rendered.charts,
    failure: undefined,
    problems: [...rollout.unlisted.values(), ...(post.problem ? [post.problem] : [])],
    outcomes,
    skipped: [...rendered.skipped, ...(desired.skipped ?? [])],
    objects: desired.size,
    isUnpruned: pruned.isUnfinished,
    claimants: pruned.claimants,
    approved: pruned.approved,
    pause: pause ?? (lastWait && pauseOf(lastWait, "during", settings, store.state.progress, outcomes)),
  };
}

async function postHooks(hooks: Hooks, signal: AbortSignal): Promise<{ wait?: Wait; problem?: SyncError }> {
  try {
    await hooks.post();
    return {};
  } catch (error) {
    signal.throwIfAborted();
    return error instanceof NotHealthyYet ? { wait: error.wait } : { problem: asSyncError(error) };
  }
}
