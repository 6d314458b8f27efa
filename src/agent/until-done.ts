import type { Controller } from "../controller/controller.ts";
import type { Manager } from "../controller/manager.ts";
import type { SyncError } from "../model/errors.ts";
import { only } from "../model/outcome.ts";
import { timeoutMsOf } from "../reconcile/waits.ts";
import { syncsIn } from "../settings/order.ts";
import type { SyncSettings } from "../settings/schema.ts";
import type { PassResult } from "../state/pass-result.ts";
import { isReadyForDependents, type Report } from "../state/report.ts";
import type { Pause } from "../state/wait.ts";
import { describeUnhealthy, headlineOf, isDeadEnd } from "../status/headline.ts";
import { Board } from "../steer/board.ts";
import { abortable, withDeadline } from "../time/waits.ts";
import { joinResults } from "./ending.ts";

/** How long a command stays with one sync. */
export interface WaitPolicy {
  readonly needsHealth: boolean;
  /** By the wall clock. Without one, each wait ends at the sync's own `timeout`. */
  readonly deadlineMs: number | undefined;
}

export interface ProgressListener {
  readonly onProgress: (sync: string, done: number, total: number) => void;
  readonly onWait: (message: string, sync?: string) => void;
}

/** One sync's part in a command that runs several. */
export interface OnceRequest extends WaitPolicy {
  readonly progress: ProgressListener;
  /** Whether another of them waits for this one, and so for its `readyChecks`. */
  readonly isAwaited: boolean;
  /** The syncs that the command runs, with the report of each that has ended. */
  readonly batch: ReadonlyMap<string, { readonly report: Report | undefined } | undefined>;
  readonly signal: AbortSignal;
}

/** A command watches no status but that of its own syncs, and looks at the clock and at the others this often. */
const LOOK_MS = 500;
/** Longer than a standby takes to carry on. */
const HAND_OVER_MS = 30_000;

/** Lets the controller run until the sync has got as far as it will. */
export async function syncUntilDone(
  manager: Manager,
  controller: Controller,
  request: OnceRequest,
): Promise<PassResult | undefined> {
  const { progress, deadlineMs, signal } = request;
  const { sync } = controller;
  const { name } = sync.settings;
  let result: PassResult | undefined;
  let failure: SyncError | undefined;
  const settle = async (): Promise<void> => {
    await abortable(controller.idle(), signal);
    if (failure) throw failure;
  };
  controller.start({
    deadlineMs,
    onProgress: (done, total) => progress.onProgress(name, done, total),
    onResult: (it) => void (result = joinResults(result, it)),
    onError: (error) => void (failure = error),
  });
  try {
    await settle();
    const checkedUntilMs = request.isAwaited ? (deadlineMs ?? Date.now() + timeoutMsOf(sync.settings)) : 0;
    for (let ended: string | undefined; ;) {
      const { mark } = manager.states;
      const awaited = outstanding(name, sync.store.report, request, checkedUntilMs);
      if (awaited === undefined || (await waitsInVain(manager, result, request))) break;
      // A stage that has ended well may still not have what this one needs. One more pass tells.
      const { wait, waiting } = heldBackIn(result) ?? {};
      const [stage] = (wait?.untilMs === Infinity && wait.dependencies?.blocking) || [];
      const isLate =
        deadlineMs === undefined && Date.now() > Date.parse(waiting?.since ?? "") + timeoutMsOf(sync.settings);
      if (stage !== undefined && (stage === ended || (isLate && !request.batch.has(stage)))) break;
      ended = stage !== undefined && request.batch.get(stage) ? stage : undefined;
      progress.onWait(awaited, name);
      await orLater(signal, (stop) => manager.states.nextChange(name, mark, stop));
      // A dependency that another process runs is not watched.
      if (heldBackIn(result)) controller.wake();
      await settle();
      await sync.save();
    }
    // Configuration that old pods were using can go now.
    if (request.needsHealth && only(result?.outcomes ?? [], "leaving").length > 0) controller.wake();
    if (result && sync.autoRollback.hasJustFailed()) controller.wake();
    await settle();
    if (result) await sync.save();
    return result;
  } finally {
    controller.pause();
  }
}

/** What is still worth waiting for, in words. Undefined once the sync has arrived, or will not. */
function outstanding(name: string, report: Report, request: OnceRequest, checkedUntilMs = 0): string | undefined {
  const { needsHealth, deadlineMs, batch } = request;
  // One that this command runs too may be about to take its fix.
  const staysFailed = (sync = ""): boolean => !batch.has(sync) || hasEndedUnready(sync, request);
  const { activity, waiting, ailing, health, errors } = report;
  const isOver = (overdue = false): boolean => overdue && (deadlineMs === undefined || ailing?.final === true);
  if (Date.now() >= (deadlineMs ?? Infinity) || activity === "suspended" || activity === "orphaned") return undefined;
  if (
    waiting &&
    (waiting.reason === "WindowClosed" ||
      waiting.reason === "ApprovalNeeded" ||
      waiting.reason === "OtherToolRuns" ||
      (["StageFailed", "RolloutStopped"].includes(waiting.reason) && staysFailed(waiting.awaited?.sync)) ||
      (waiting.reason === "Soaking" && Date.parse(waiting.until ?? "") > (deadlineMs ?? 0)) ||
      // The sync that makes the input may be declared only in a later round.
      waiting.reason === "WaitingForInput" ||
      isDeadEnd(report) ||
      isOver(waiting.overdue))
  )
    return undefined;
  if (activity === "idle" && errors.some(({ reason }) => reason !== "RolloutStalled")) return undefined;
  if (activity !== "idle" || errors.length > 0) return headlineOf(report, name).message;
  if (report.readiness?.failedCheck !== undefined && Date.now() < checkedUntilMs) return report.readiness.failedCheck;
  return needsHealth && health !== "Healthy" && !isOver(ailing?.overdue) ? describeUnhealthy(report) : undefined;
}

/** Follows the status of a sync that an agent runs, from its answer on. */
export async function followAgent(
  { cluster, namespace }: Manager,
  settings: SyncSettings,
  answer: Report,
  request: OnceRequest,
): Promise<Report> {
  const { name } = settings;
  const awaitedIn = (report: Report): string | undefined =>
    report.activity === "waiting" && syncsIn(settings.dependsOn).some((it) => hasEndedUnready(it, request))
      ? undefined
      : outstanding(name, report, request);
  if (awaitedIn(answer) === undefined) return answer;
  const board = new Board(cluster.api, { namespace, name, watch: true });
  try {
    await board.open();
    let heard = { view: board.get(name), atMs: Date.now() };
    for (;;) {
      const view = board.get(name);
      if (view !== heard.view) heard = { view, atMs: Date.now() };
      // An agent would have called the wait overdue by now, so there is none.
      const isSilent =
        request.deadlineMs === undefined && Date.now() > heard.atMs + timeoutMsOf(settings) + HAND_OVER_MS;
      const report = view?.report ?? answer;
      const awaited = awaitedIn(report);
      if (awaited === undefined || isSilent) return report;
      request.progress.onWait(awaited, name);
      await orLater(request.signal, (signal) => board.until(() => board.get(name) !== view || undefined, signal));
    }
  } finally {
    board.close();
  }
}

/** Whether it waits for a sync that nobody is working on. */
async function waitsInVain(
  { parents, holder, states }: Manager,
  result: PassResult | undefined,
  request: OnceRequest,
): Promise<boolean> {
  const heldBack = heldBackIn(result);
  if (!heldBack) return false;
  const isAbandoned = async (name: string): Promise<boolean> => {
    if (states.superseded.has(name)) return true;
    if (request.batch.has(name)) return hasEndedUnready(name, request);
    const lease = parents.get(name)?.lease;
    return lease === undefined || !(await holder.hasRival(lease, { signal: request.signal }));
  };
  return (await Promise.all((heldBack.wait.dependencies?.blocking ?? []).map(isAbandoned))).includes(true);
}

function heldBackIn(result: PassResult | undefined): Pause | undefined {
  return result?.pause?.when === "before" ? result.pause : result?.newer;
}

function hasEndedUnready(name: string, { batch }: OnceRequest): boolean {
  const ended = batch.get(name);
  return ended !== undefined && !isReadyForDependents(ended.report);
}

async function orLater(signal: AbortSignal, wait: (signal: AbortSignal) => Promise<unknown>): Promise<void> {
  await withDeadline({ signal, timeoutMs: LOOK_MS }, wait).catch(() => signal.throwIfAborted());
}
