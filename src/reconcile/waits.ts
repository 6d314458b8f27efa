import { noop } from "es-toolkit";
import type { HookWaits } from "../hooks/results.ts";
import type { Call } from "../kube/client.ts";
import { formatRef } from "../model/identity.ts";
import { missingInputIn } from "../model/inputs.ts";
import { CHANGES, only, type Outcome } from "../model/outcome.ts";
import { shortId, type Commit } from "../model/source.ts";
import { listSome } from "../model/text.ts";
import type { SyncSettings } from "../settings/schema.ts";
import type { SyncEvent } from "../state/reducer.ts";
import type { Progress } from "../state/report.ts";
import type { StateStore } from "../state/store.ts";
import { waitingFor, withNewerCommit, type Pause, type Wait, type Waiting } from "../state/wait.ts";
import type { RolloutOptions } from "../target/target.ts";
import { parseDuration } from "../time/duration.ts";
import { untilDeadline } from "../time/waits.ts";
import { unfinishedCommit, type PlacedCommit } from "./revision.ts";

/** To be called when the step has ended. */
type StopShowing = () => void;

/** A step that ends sooner is not shown, so that most passes save the status once, at their end. */
const SHOW_AFTER_MS = 2000;
/** A hook may have ended while no process was watching it. */
const LEAST_LOOK_MS = 1000;

export function timeoutMsOf({ timeout }: SyncSettings): number {
  return parseDuration(timeout) ?? 0;
}

export function soakMsOf({ soak = "0" }: SyncSettings): number {
  return parseDuration(soak) ?? 0;
}

/** Each step of a rollout gets the whole `timeout`, so a pass that has applied something starts the clock anew. */
export function pauseOf(
  wait: Wait,
  when: Pause["when"],
  settings: SyncSettings,
  { activity, errors, waiting: earlier }: Progress,
  outcomes: readonly Outcome[] = [],
): Pause {
  const hasAdvanced = only(outcomes, ...CHANGES).some(({ action }) => action !== "repaired");
  const waiting = waitingFor(wait, hasAdvanced ? undefined : earlier, timeoutMsOf(settings), Date.now());
  // The wait of a newer commit has taken the place of this one, and its deadline with it.
  const hadStalled =
    when === "during" && activity === "waiting" && errors.some(({ reason }) => reason === "RolloutStalled");
  return { when, wait, waiting: hadStalled && !hasAdvanced ? { ...waiting, overdue: true } : waiting };
}

/** In the tree of an interpreted tool, an input is often made by a sync that runs alongside, or by an operator. */
export function inputWait({ lineage }: SyncSettings, error: unknown): Wait | undefined {
  const input = lineage && missingInputIn(error);
  return input === undefined
    ? undefined
    : { reason: "WaitingForInput", message: `Waiting for ${input}, which does not exist yet.` };
}

/** A sync whose new commit is slow to render, or to get its turn, must not pass for Synced. */
export function showRenderIfSlow(store: StateStore, commitId: string, call: Call): StopShowing {
  if (commitId === store.state.progress.revision) return noop;
  const event = renderDelayed(commitId);
  return showIfSlow(store, () => event, call);
}

/** Nor must one whose pass has just ended, on a commit that the head of its ref replaced a while ago. */
export function showIfOvertaken(store: StateStore, headId: string, heardMs: number): void {
  if (headId !== store.state.progress.revision && performance.now() - heardMs >= SHOW_AFTER_MS)
    store.dispatch(renderDelayed(headId));
}

/** Names the commit in the status if rolling it out takes a while. */
export async function showRolloutIfSlow(
  settings: SyncSettings,
  store: StateStore,
  commit: Commit,
  isResync: boolean,
  call: Call,
): Promise<StopShowing> {
  const begun = { type: "RolloutBegun", commit } as const;
  // Were the status still to name the rollout that this one replaces, a restart could take that up again.
  if ((unfinishedCommit(settings, store.state) ?? commit.id) !== commit.id) {
    store.dispatch(begun);
    await store.checkpoint("BeforeFirstWrite", call);
  }
  const { attemptedRevision, attemptedSettings, history } = store.state.progress;
  const isNew = commit.id !== attemptedRevision || (history[0]?.settings ?? attemptedSettings) !== attemptedSettings;
  return isResync || isNew ? showIfSlow(store, () => begun, call) : noop;
}

/** Names CRDs in the status if they are slow to be served. A sync that has failed keeps showing why. */
export function crdWait(store: StateStore, call: Call): RolloutOptions["showWait"] {
  return async (crds, served) => {
    const message = `Waiting for ${listSome(crds.map(formatRef), 3)} to be established before applying custom resources.`;
    const [earlier, waiting] = [store.state.progress.waiting, openEnded({ reason: "WaitingForHealth", message })];
    const event = (): SyncEvent | undefined =>
      crds.length > 0 && store.state.progress.activity === "syncing" ? { type: "WaitChanged", waiting } : undefined;
    await served.finally(showIfSlow(store, event, call)).finally(() => {
      if (store.state.progress.waiting !== waiting) return;
      store.dispatch({ type: "WaitChanged", waiting: earlier?.reason === "WaitingForHealth" ? earlier : undefined });
    });
  };
}

/** Shows a wait for hooks, which the pass itself sits out. */
export function hookWait(
  settings: SyncSettings,
  store: StateStore,
  { commit, newer }: PlacedCommit,
  deadlineMs: number | undefined,
  call: Call,
): HookWaits["wait"] {
  return async ({ id = "", message }, work) => {
    const nowMs = Date.now();
    const { waiting: shown, attemptedRevision, errors } = store.state.progress;
    // Any commit interrupts the wait. On a busy repository, a deadline that began anew would never pass.
    const earlier = shown?.id === id ? shown : undefined;
    const sinceMs = earlier ? Date.parse(earlier.since) : nowMs;
    const untilMs = deadlineMs ?? Math.max(sinceMs + timeoutMsOf(settings), nowMs + LEAST_LOOK_MS);
    const wait = { reason: "WaitingForHook", id, message: withNewerCommit(message, newer), untilMs } as const;
    // A hook that is past its deadline is still awaited, and the sync stays Failed meanwhile.
    const isLate = attemptedRevision === commit.id && errors.some(({ reason }) => reason === "HookFailed");
    if (!isLate) store.dispatch({ type: "RolloutBegun", commit });
    store.dispatch({ type: "WaitChanged", waiting: waitingFor(wait, earlier, 0, nowMs) });
    await store.checkpoint("WhileWaiting", call);
    try {
      return await untilDeadline(work, untilMs - nowMs, call.signal);
    } finally {
      if (!call.signal.aborted) store.dispatch({ type: "WaitChanged", waiting: undefined });
    }
  };
}

function renderDelayed(commitId: string): SyncEvent {
  const waiting = openEnded({ reason: "Rendering", message: `Rendering ${shortId(commitId)}.` });
  return { type: "RenderDelayed", waiting };
}

function openEnded(wait: Wait): Waiting {
  return waitingFor(wait, undefined, Infinity, Date.now());
}

function showIfSlow(store: StateStore, eventOf: () => SyncEvent | undefined, call: Call): StopShowing {
  const timer = setTimeout(() => {
    const [event, before] = [eventOf(), store.state.progress];
    if (event && !call.signal.aborted) store.dispatch(event);
    if (store.state.progress !== before) store.checkpoint("WhileWaiting", call).catch(noop);
  }, SHOW_AFTER_MS);
  return () => clearTimeout(timer);
}
