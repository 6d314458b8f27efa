import { clamp } from "es-toolkit";
import { backoffMs } from "./backoff.ts";
import { Slots } from "./slots.ts";
import { within } from "./waits.ts";

/** From the most pressing to the least. Each has its own slots, so work in one may wait for work in another. */
const LANES = ["urgent", "soon", "background"] as const;

export type Lane = (typeof LANES)[number];

export interface JobRun {
  /** Fires when the job is restarted or closed. */
  readonly signal: AbortSignal;
  readonly lane: Lane;
  /** Whether the pause after a failure has just ended. */
  readonly isRetry: boolean;
}

const LONGEST_PAUSE_MS = 2000;
const RETRY_MS = { first: 500, longest: 120_000 };
/** A timer may fire a little early. It overflows at 24 days, and does not follow a wall clock that is set. */
const TIMER_MS = { margin: 10, longest: 10 * 60_000 };

/** All the work that a process does when something has changed or a time has come. Events only add to it. */
export class WorkQueue {
  readonly #lines: Record<Lane, FairLine> = {
    // A thousand syncs that all work at once finish no sooner, and hold all their work in memory meanwhile.
    urgent: new FairLine(new Slots(32, 1000)),
    // The rate lets the event loop turn between jobs that wait for nothing.
    soon: new FairLine(new Slots(8, 200, { intervalCap: 20, interval: 1 })),
    // Slow enough to leave the process and the API server to the syncs that have work to do.
    background: new FairLine(new Slots(2, 2000, { intervalCap: 10, interval: 50 })),
  };

  readonly #inTurn: (start: () => Promise<void>) => Promise<void>;

  /** `inTurn` may keep a job that has its slot waiting for other queues. */
  constructor(inTurn = (start: () => Promise<void>): Promise<void> => start()) {
    this.#inTurn = inTurn;
  }

  /** One key of the queue. Groups, such as repositories, take turns however many jobs each has waiting. */
  job(group: string, work: (run: JobRun) => Promise<void> | void): Job {
    return new Job(work, (lane, start) => this.#lines[lane].add(group, () => this.#inTurn(start)));
  }

  /** Starts no background job for a moment, so that the process and the API server are free for `work`. */
  makeWay<T>(work: Promise<T>): Promise<T> {
    this.#lines.background.slots.pauseFor(within(LONGEST_PAUSE_MS, work));
    return work;
  }
}

/** Starts one job of each group in every round. */
class FairLine {
  readonly slots: Slots;
  /** The round of each group's last job in line. */
  readonly #lastRounds = new Map<string, number>();
  #round = 0;

  constructor(slots: Slots) {
    this.slots = slots;
  }

  add(group: string, start: () => Promise<void>): void {
    const round = Math.max(this.#round, this.#lastRounds.get(group) ?? 0) + 1;
    this.#lastRounds.set(group, round);
    void this.slots.run(async () => {
      this.#round = round;
      if (this.#lastRounds.get(group) === round) this.#lastRounds.delete(group);
      // A free slot is taken at once, and whoever adds a job does not expect it to run before that call returns.
      await Promise.resolve();
      return start();
    }, -round);
  }
}

/** Work that never overlaps itself. However often it is added, it waits in line once. If it throws, it is retried. */
export class Job {
  readonly #work: (run: JobRun) => Promise<void> | void;
  readonly #enqueue: (lane: Lane, start: () => Promise<void>) => void;
  #wanted: { readonly lane: Lane } | undefined;
  #running: { readonly stop: AbortController; done: Promise<void> } | undefined;
  #waiters: (() => void)[] = [];
  #timer: { readonly atMs: number; readonly handle: NodeJS.Timeout } | undefined;
  #retry: "none" | "waiting" | "due" = "none";
  #failures = 0;
  #isClosed = false;

  constructor(work: (run: JobRun) => Promise<void> | void, enqueue: (lane: Lane, start: () => Promise<void>) => void) {
    this.#work = work;
    this.#enqueue = enqueue;
  }

  /** Whether it is running, or in line. */
  get isBusy(): boolean {
    return this.#running !== undefined || this.#wanted !== undefined;
  }

  get isWaitingToRetry(): boolean {
    return this.#retry === "waiting";
  }

  add(lane: Lane = "urgent"): void {
    if (this.#isClosed || (this.#wanted && LANES.indexOf(this.#wanted.lane) <= LANES.indexOf(lane))) return;
    this.#wanted = { lane };
    if (!this.#running) this.#getInLine();
  }

  /** Adds it, and resolves once a run that started after this call has ended unaborted, or the job is closed. */
  run(lane?: Lane): Promise<void> {
    this.add(lane);
    return this.#isClosed ? Promise.resolve() : new Promise((resolve) => this.#waiters.push(resolve));
  }

  /** Resolves once it is neither running nor in line. */
  async idle(): Promise<void> {
    while (this.isBusy) await (this.#running?.done ?? new Promise<void>((resolve) => this.#waiters.push(resolve)));
  }

  /** The earliest time counts, and any run calls it off. A long wait may end early, so the work has to check the time. */
  addAfter(delayMs: number, lane?: Lane): void {
    const waitMs = clamp(delayMs, 0, TIMER_MS.longest) + TIMER_MS.margin;
    const atMs = performance.now() + waitMs;
    if (this.#isClosed || delayMs === Infinity || (this.#timer && this.#timer.atMs <= atMs)) return;
    clearTimeout(this.#timer?.handle);
    const fire = (): void => {
      this.#timer = undefined;
      if (this.#retry === "waiting") this.#retry = "due";
      this.add(lane);
    };
    this.#timer = { atMs, handle: setTimeout(fire, waitMs).unref() };
  }

  /** Adds it after a pause, which doubles each time until `forgetFailures`. */
  retry(lane?: Lane): void {
    if (this.#retry === "waiting") return;
    this.#retry = "waiting";
    this.addAfter(backoffMs(++this.#failures, RETRY_MS.first, RETRY_MS.longest, Math.random()), lane);
  }

  forgetFailures(): void {
    this.#failures = 0;
  }

  /** Adds it, and aborts the present run unless that ends within `graceMs`. */
  restart(graceMs: number, lane?: Lane): void {
    const running = this.#running;
    if (running && graceMs === 0) running.stop.abort();
    else if (running) setTimeout(() => this.#running === running && running.stop.abort(), graceMs).unref();
    this.add(lane);
  }

  /** Resolves once it has stopped. */
  async close(): Promise<void> {
    this.#isClosed = true;
    this.#wanted = undefined;
    clearTimeout(this.#timer?.handle);
    this.#running?.stop.abort();
    await this.#running?.done;
    for (const resolve of this.#waiters.splice(0)) resolve();
  }

  #getInLine(): void {
    const wanted = this.#wanted;
    if (!wanted) return;
    this.#enqueue(wanted.lane, () => {
      // It has been closed, or has had its turn in a quicker lane.
      if (this.#wanted !== wanted) return Promise.resolve();
      this.#wanted = undefined;
      const running = (this.#running = { stop: new AbortController(), done: Promise.resolve() });
      return (running.done = this.#runOnce(wanted.lane, running.stop.signal));
    });
  }

  async #runOnce(lane: Lane, signal: AbortSignal): Promise<void> {
    const [waiters, isRetry] = [this.#waiters.splice(0), this.#retry === "due"];
    clearTimeout(this.#timer?.handle);
    this.#timer = undefined;
    this.#retry = "none";
    try {
      await this.#work({ signal, lane, isRetry });
    } catch {
      if (!signal.aborted) this.retry(lane);
    }
    this.#running = undefined;
    if (signal.aborted) this.#waiters.push(...waiters);
    else for (const resolve of waiters) resolve();
    this.#getInLine();
  }
}
