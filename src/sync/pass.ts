import pMap from "p-map";
import pTimeout from "p-timeout";
import type { Controls } from "../applyset/marks.ts";
import { observeScope } from "../applyset/observe.ts";
import type { Call } from "../kube/client.ts";
import { MOST_IN_FLIGHT } from "../kube/throttle.ts";
import { asSyncError } from "../model/errors.ts";
import type { Commit } from "../model/source.ts";
import type { DesiredSet } from "../plan/desired.ts";
import { noLongerScaled } from "../plan/scaling.ts";
import { changedCoverage } from "../plan/suspicion.ts";
import type { PassResult } from "../status/transitions.ts";
import { applyStep, type OnProgress } from "./apply-step.ts";
import { coverage } from "./fingerprints.ts";
import type { SyncParts } from "./parts.ts";
import { adjustRecord, findLostMembers, place } from "./prepare.ts";
import { pruneStep } from "./prune-step.ts";
import { BrokenCommit, type Loaded } from "./source.ts";

export interface PassRequest {
  readonly controls: Controls;
  readonly isResync: boolean;
  readonly onProgress: OnProgress;
}

interface Prepared extends Loaded {
  readonly desired: DesiredSet;
}

/** A pass that ends sooner is reported once, at its end. */
const ANNOUNCE_AFTER_MS = 2000;
const SHOW_UP_AFTER_MS = 5000;

/** One pass, from commit to result. It throws only when it is aborted. */
export async function runPass(parts: SyncParts, request: PassRequest, call: Call): Promise<PassResult> {
  let commit: Commit | undefined;
  // A new sync shows up in the cluster even while its first fetch drags on.
  const showUp = (): void => void parts.reporter.save(call).catch(() => undefined);
  const timer = parts.parent.stored ? undefined : setTimeout(showUp, SHOW_UP_AFTER_MS);
  try {
    const prepared = await abortable(prepare(parts, request), call).finally(() => clearTimeout(timer));
    commit = prepared.commit;
    if (!(await parts.charts.save(prepared.rendered, call))) return await runPass(parts, request, call);
    return await parts.session.passes.run(() => carryOut(parts, prepared, request, call));
  } catch (error) {
    call.signal.throwIfAborted();
    if (!commit) await abortable(repairFromLastGood(parts, call), call).catch(() => call.signal.throwIfAborted());
    const tried = error instanceof BrokenCommit ? error.commit : commit;
    return { commit: tried, failure: asSyncError(error), problems: [], outcomes: [], skipped: [], objects: 0 };
  }
}

async function prepare(parts: SyncParts, { controls, isResync }: PassRequest): Promise<Prepared> {
  const { session, settings, source, parent, reporter } = parts;
  const sinceMs = performance.now();
  const [loaded] = await Promise.all([
    source.target(controls.pin).then((id) => source.load(id, isResync)),
    findLostMembers(session, parent.setId, reporter.record, [settings.targetNamespace], sinceMs),
    session.cluster.discovery.refresh(isResync ? sinceMs : 0),
  ]);
  const desired = await place(parts, loaded.rendered, sinceMs).catch((error: unknown) => {
    throw new BrokenCommit(loaded.commit, error);
  });
  return { ...loaded, desired };
}

async function carryOut(
  parts: SyncParts,
  { commit, rendered, desired }: Prepared,
  request: PassRequest,
  call: Call,
): Promise<PassResult> {
  const { reporter, enforcer, settings } = parts;
  call.signal.throwIfAborted();
  adjustRecord(reporter.record, desired, settings);
  reporter.record.rendered = commit.id;
  // The wider scope is saved before the first write, so that a crash cannot leave a member where no one would look.
  if (!reporter.isScopeSaved) await announce(parts, commit, call);
  enforcer.follow(desired);

  const isNew = request.isResync || commit.id !== reporter.report.attemptedRevision;
  const timer = isNew
    ? setTimeout(() => void announce(parts, commit, call).catch(() => undefined), ANNOUNCE_AFTER_MS)
    : undefined;
  try {
    const { outcomes, blind } = await applyStep(parts, request, call);
    const applyFailed = outcomes.some(({ action }) => action === "failed");
    const { approval } = request.controls;
    const pruned = await pruneStep(parts, { commitId: commit.id, rendered, blind, applyFailed, approval }, call);
    for (const { key } of noLongerScaled(desired, pruned)) await enforcer.repair(key, call.priority, "inspect");
    return {
      commit,
      failure: undefined,
      problems: [...blind.values()],
      outcomes: [...outcomes, ...pruned],
      skipped: rendered.skipped,
      objects: desired.size,
    };
  } finally {
    clearTimeout(timer);
  }
}

function announce({ reporter }: SyncParts, commit: Commit, call: Call): Promise<void> {
  reporter.update((report) => ({ ...report, activity: "syncing", attemptedRevision: commit.id }));
  return reporter.save(call);
}

/** While the newest commit cannot be had, drift is repaired from the last one that could, also after a restart. */
async function repairFromLastGood(parts: SyncParts, call: Call): Promise<void> {
  const { session, settings, source, parent, reporter, enforcer } = parts;
  const { record } = reporter;
  if (enforcer.desired.size === 0) {
    if (record.rendered === undefined || changedCoverage(record.coverage, coverage(settings))) return;
    const desired = await place(parts, (await source.recall(record.rendered)).rendered, 0);
    if (!reporter.isScopeSaved) await reporter.save(call);
    await observeScope(session, parent.setId, record.scope);
    call.signal.throwIfAborted();
    enforcer.follow(desired);
  }
  const applied = [...enforcer.desired.values()].filter(
    (it) => record.ledger.has(it.hashTag) && !enforcer.isSettled(it),
  );
  await pMap(applied, ({ key }) => enforcer.repair(key, "normal"), { concurrency: MOST_IN_FLIGHT });
}

/** Ends the wait, and leaves the work to finish for the other syncs that share it. */
function abortable<T>(work: Promise<T>, { signal }: Call): Promise<T> {
  work.catch(() => undefined);
  return pTimeout(work, { milliseconds: Infinity, signal });
}
