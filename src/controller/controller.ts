import { noop } from "es-toolkit";
import { resumeMsOf } from "../applyset/marks.ts";
import { onOwnClockMs } from "../kube/clock.ts";
import { asSyncError, type SyncError } from "../model/errors.ts";
import type { PublishedState } from "../reconcile/depends-on.ts";
import type { PassRequest } from "../reconcile/reconcile.ts";
import { timeoutMsOf } from "../reconcile/waits.ts";
import type { SyncSettings } from "../settings/schema.ts";
import type { Part } from "../source/parts.ts";
import type { Head } from "../source/ref.ts";
import { hasDoneNothing, type PassResult } from "../state/pass-result.ts";
import type { Wait } from "../state/wait.ts";
import { abortable } from "../time/waits.ts";
import type { Job, JobRun } from "../time/work-queue.ts";
import type { Manager } from "./manager.ts";
import { nextPassAfter, type NextPass } from "./next-pass.ts";
import type { SyncStates } from "./sync-states.ts";
import { Sync, type Planner, type SyncChange } from "./sync.ts";

/** Who follows a controller's passes. */
export interface PassListener extends Pick<PassRequest, "deadlineMs" | "onProgress"> {
  /** Undefined when the sync is suspended. */
  readonly onResult?: (result: PassResult | undefined) => void;
  /** For failures that cannot be put in the status. */
  readonly onError: (error: SyncError) => void;
  /** Follows each pass, and each thing that happens to the sync. */
  readonly onActivity?: () => void;
}

/** A pass that is this close to its end finishes, which is cheaper than finding out which of its writes landed. */
const GRACE_MS = { first: 500, longest: 120_000 };
/** About as long as a small pass takes. */
const HEAD_START_MS = 150;
/** The pods of a rollout come up one by one, and each would be a write. */
const SAVE_AFTER_MS = { news: 100, detail: 3000 };
/** Most commits on a shared repository have every dependent wait for a moment. */
const BRIEF_WAIT_MS = 1000;

/** Decides when one sync runs, by adding its jobs to the queue. Its passes never overlap. */
export class Controller {
  readonly sync: Sync;
  readonly #states: SyncStates;
  readonly #isWatching: boolean;
  readonly #jobs: Readonly<Record<"look" | "pass" | "save" | "clock", Job>>;
  readonly #leaveStates: () => void;
  /** Undefined while it is not to run. */
  #listener: PassListener | undefined;
  #stopWatching = noop;
  #graceMs = GRACE_MS.first;
  #failedMs = 0;
  #heldSinceMs: number | undefined;
  /** What the newest commit waits for, while the one before it may be rolled out. */
  #newestWait: Wait | undefined;

  constructor(manager: Manager, settings: SyncSettings, planner: Planner) {
    this.sync = new Sync(manager, settings, planner, (change) => this.#answer(change));
    this.#states = manager.states;
    this.#isWatching = manager.watch;
    const job = (work: (run: JobRun) => Promise<void> | void): Job =>
      this.sync.destination.queue.job(settings.repo, (run) => this.#listener && work(run));
    this.#jobs = {
      look: job((run) => this.#look(run)),
      pass: job((run) => this.#pass(run)),
      save: job(() => this.#save()),
      clock: job(() => (this.#deadlineMs <= Date.now() ? this.wake() : this.#setClock())),
    };
    const published = (): PublishedState | undefined => this.sync.published;
    const { ref } = this.sync.renders;
    this.#leaveStates = manager.states.add(settings.name, { published, ref, hurry: (it) => void this.#hurry(it) });
  }

  /** Runs a pass, and then one whenever there is a reason to. */
  start(listener: PassListener): void {
    this.#listener = listener;
    this.#jobs.pass.add();
  }

  /** No further pass begins until the next `start`. */
  pause(): void {
    this.#listener = undefined;
  }

  /** Resolves once no pass is running or in line. */
  idle(): Promise<void> {
    return this.#jobs.pass.idle();
  }

  readonly wake = (): void => this.#answer("passDue");

  /** Takes in a poll. A sync whose own folder `isUntouched` may still read others, so it looks after those that changed. */
  hear(head: Head, polledMs: number, isUntouched = false, part?: Part): void {
    if (!this.sync.renders.ref.hear(head, polledMs, part)) return;
    if (this.sync.isSuspended) void this.#noteTip();
    else if (typeof head !== "string") this.#jobs.pass.add();
    else if (isUntouched) this.#jobs.look.addAfter(HEAD_START_MS, "soon");
    else this.#jobs.look.restart(0);
  }

  /** Stops, and drops the sync while the process goes on. One that watches saves what is unsaved, such as accepted stamps. */
  async close(): Promise<void> {
    this.pause();
    this.#stopWatching();
    await Promise.all([...Object.values(this.#jobs).map((it) => it.close()), this.sync.stop()]);
    if (this.#isWatching) await this.sync.save().catch(noop);
    this.#leaveStates();
    this.sync.close();
  }

  #answer(change: SyncChange): void {
    const { pass, save } = this.#jobs;
    this.#listener?.onActivity?.();
    switch (change) {
      case "controlsChanged":
        return this.#interrupt(GRACE_MS.first);
      case "inputChanged":
        return this.#isAwaitingHook ? pass.restart(0) : pass.add();
      case "passDue":
        return this.#isAwaitingHook && this.#newestWait ? pass.restart(0) : pass.add();
      case "repairFailed":
        return pass.retry();
      case "newsToSave":
        return save.addAfter(SAVE_AFTER_MS.news);
      case "detailToSave":
        return save.addAfter(SAVE_AFTER_MS.detail);
    }
  }

  get #isAwaitingHook(): boolean {
    return this.sync.store.state.progress.waiting?.reason === "WaitingForHook";
  }

  /** The next moment at which the passing of time alone changes something: a deadline, a window, the end of a suspension. */
  get #deadlineMs(): number {
    const { settings, parent, store, target } = this.sync;
    const { waiting, ailing } = store.state.progress;
    // It is the earlier stage that tells when a soak has ended.
    return Math.min(
      this.#newestWait?.awaited ? Infinity : (this.#newestWait?.untilMs ?? Infinity),
      this.sync.isSuspended ? Infinity : this.sync.autoRollback.deadlineMs,
      onOwnClockMs(resumeMsOf(parent.controls) ?? Infinity),
      waiting?.until && !waiting.overdue && !waiting.awaited ? Date.parse(waiting.until) : Infinity,
      ailing && !ailing.overdue && target.health.known ? Date.parse(ailing.since) + timeoutMsOf(settings) : Infinity,
    );
  }

  /** A time that has passed with no effect is looked at again in a second. */
  #setClock(): void {
    const leftMs = this.#deadlineMs - Date.now();
    this.#jobs.clock.addAfter(leftMs > 0 ? leftMs : 1000);
  }

  #interrupt(graceMs: number): void {
    this.#jobs.pass.restart(this.sync.mustNotWrite || this.#isAwaitingHook ? 0 : graceMs);
  }

  async #look({ signal }: JobRun): Promise<void> {
    const { pass } = this.#jobs;
    if (await abortable(this.sync.rendersAlike(), signal)) return pass.add("background");
    pass.forgetFailures();
    this.#interrupt(this.#graceMs);
  }

  /** No pass tells of a push while the sync is suspended. */
  async #noteTip(): Promise<void> {
    const { renders, store } = this.sync;
    const tip = await renders.ref.head().catch(() => undefined);
    if (tip === undefined || !this.#listener) return;
    const before = store.state.progress;
    store.dispatch({ type: "TipSeen", tip });
    if (store.state.progress !== before) this.#answer("newsToSave");
  }

  /** Without this a dependent would wait out a longer `interval`, or the queue of commits that change nothing. */
  async #hurry(notBeforeMs: number): Promise<void> {
    const { settings, renders, store } = this.sync;
    const isNews = !settings.schedule && (await renders.ref.poll(Math.max(notBeforeMs, renders.ref.polledMs)));
    const head = await renders.ref.head().catch(() => undefined);
    const { activity, attemptedRevision, pin } = store.state.progress;
    // A pinned sync stays behind, and its pass would only wake the one that hurries it.
    const isBehind = pin === undefined && head !== undefined && head !== attemptedRevision;
    if (isNews) this.#interrupt(this.#graceMs);
    else if (activity === "idle" && isBehind) this.wake();
  }

  async #save(): Promise<void> {
    await this.sync.save().catch(() => this.#jobs.pass.retry());
    this.#setClock();
  }

  async #pass({ signal, lane, isRetry }: JobRun): Promise<void> {
    const [listener, { pass }, { mark }] = [this.#listener, this.#jobs, this.#states];
    let dependencies: readonly string[] = [];
    const onChoice = (wait: Wait | undefined): void => {
      this.#newestWait = wait;
      if (wait) this.#setClock();
      this.#watch((dependencies = wait?.dependencies?.all ?? []), mark);
      for (const name of wait?.dependencies?.behind ?? []) this.#states.hurry(name, this.sync.renders.ref.polledMs);
    };
    this.#stopWatching();
    this.#newestWait = undefined;
    try {
      const result = await this.sync.pass({
        ...listener,
        signal,
        onChoice,
        priority: lane === "background" ? "background" : undefined,
        failedMs: isRetry ? this.#failedMs : undefined,
        isTooBrief: (it) => this.#isTooBrief(it),
      });
      this.#graceMs = GRACE_MS.first;
      this.#setClock();
      if (result) this.#requeue(nextPassAfter(result), dependencies, mark);
      listener?.onResult?.(result);
    } catch (error) {
      // On a ref whose commits come faster than it can render and apply them, some pass has to get to its end.
      if (signal.aborted && !this.#isAwaitingHook) this.#graceMs = Math.min(2 * this.#graceMs, GRACE_MS.longest);
      if (signal.aborted) return;
      listener?.onError(asSyncError(error));
      pass.retry();
    } finally {
      this.#failedMs = performance.now();
      listener?.onActivity?.();
    }
  }

  #requeue({ when, hasRecovered, syncs }: NextPass, dependencies: readonly string[], mark: number): void {
    const { pass } = this.#jobs;
    if (hasRecovered) pass.forgetFailures();
    if (when === "afterBackOff") pass.retry();
    else if (when === "now") pass.add();
    else pass.addAfter(when.afterMs);
    if (syncs.length > 0) this.#watch([...dependencies, ...syncs], mark);
  }

  #watch(syncs: readonly string[], mark: number): void {
    this.#stopWatching();
    const others = syncs.filter((it) => it !== this.sync.settings.name);
    if (this.#listener) this.#stopWatching = this.#states.watch(others, mark, this.wake);
  }

  /** Whether a wait for other syncs is too young to be shown. If so, a pass follows when it no longer is. */
  #isTooBrief(result: PassResult): boolean {
    const { pause, newer } = result;
    const isIdleStage = newer?.wait.awaited && hasDoneNothing(result, this.sync.store.state.progress);
    const { wait } = (pause?.when === "before" ? pause : isIdleStage ? newer : undefined) ?? {};
    const isHeld = this.#isWatching && Boolean(wait?.dependencies?.blocking.length);
    this.#heldSinceMs = isHeld ? (this.#heldSinceMs ?? performance.now()) : undefined;
    const leftMs = (this.#heldSinceMs ?? -Infinity) + BRIEF_WAIT_MS - performance.now();
    if (leftMs > 0) this.#jobs.pass.addAfter(leftMs);
    return leftMs > 0;
  }
}
