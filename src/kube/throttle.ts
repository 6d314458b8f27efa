import PQueue from "p-queue";

/** `direct` requests never queue, `urgent` ones have a queue of their own, `background` ones go after `normal` ones. */
export type Priority = "direct" | "urgent" | "normal" | "background";

export const MOST_IN_FLIGHT = 24;
const SLOW_MS = 2000;
const LONGEST_YIELD_MS = 250;

/** Bounds the requests in flight, halving the bound on a 429 and winning it back step by step. */
export class Throttle {
  readonly #queue = new PQueue({ concurrency: MOST_IN_FLIGHT });
  readonly #urgent = new PQueue({ concurrency: MOST_IN_FLIGHT });
  #allowed = MOST_IN_FLIGHT;
  #yields = 0;
  #yieldedMs = 0;

  run<T>(priority: Priority, request: () => Promise<T>): Promise<T> {
    if (priority === "direct") return request();
    return new Promise((resolve, reject) => {
      // A slow request gives up its slot and runs on, so that one sync's hanging webhook starves no other.
      const occupy = (): Promise<void> =>
        new Promise((free) => {
          const timer = setTimeout(free, SLOW_MS);
          const end = (): void => {
            clearTimeout(timer);
            free();
          };
          void request().then(resolve, reject).then(end);
        });
      void (priority === "urgent" ? this.#urgent : this.#queue).add(occupy, {
        priority: priority === "normal" ? 1 : 0,
      });
    });
  }

  /** Quietens bulk work during `work`, which would otherwise wait behind it inside the API server. */
  async makeWay<T>(work: () => Promise<T>): Promise<T> {
    if (this.#yields++ === 0) this.#yieldedMs = performance.now();
    this.#adjust();
    try {
      return await work();
    } finally {
      this.#yields--;
      this.#adjust();
    }
  }

  succeeded(): void {
    this.#allowed = Math.min(MOST_IN_FLIGHT, this.#allowed + 1 / this.#allowed);
    this.#adjust();
  }

  refused(): void {
    this.#allowed = Math.max(1, this.#allowed / 2);
    this.#adjust();
  }

  #adjust(): void {
    const yielding = this.#yields > 0 && performance.now() - this.#yieldedMs < LONGEST_YIELD_MS;
    const concurrency = yielding ? 1 : Math.floor(this.#allowed);
    this.#queue.concurrency = concurrency;
    this.#urgent.concurrency = Math.floor(this.#allowed);
  }
}
