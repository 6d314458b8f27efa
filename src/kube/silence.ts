// A firewall or a tunnel that loses one connection has most likely lost all. Each would find that out by its own timeout.

import type http from "node:http";
import { closeIdle } from "./pool.ts";

interface Suspect {
  readonly sentMs: number;
  readonly check: () => void;
}

/** Passes what one connection of a pool has shown on to the others. */
class SilenceWatch {
  readonly #underWay = new Set<Suspect>();
  #silentMs = Infinity;

  constructor(private readonly pool: http.Agent) {}

  /** `check` is called once if the request's connection comes under suspicion. Returns the way to say that it has ended. */
  follow(check: () => void): () => void {
    const suspect = { sentMs: performance.now(), check };
    this.#underWay.add(suspect);
    return () => void this.#underWay.delete(suspect);
  }

  /** A connection had been silent for too long by this time. */
  noteSilence(atMs: number): void {
    this.#silentMs = atMs;
  }

  /** If a later request gets through, the server is there, and it is the older connections that may be dead. */
  noteAnswer(sentMs: number): void {
    if (sentMs < this.#silentMs) return;
    const suspects = [...this.#underWay].filter((it) => it.sentMs < this.#silentMs);
    this.#silentMs = Infinity;
    closeIdle(this.pool);
    for (const suspect of suspects) {
      this.#underWay.delete(suspect);
      suspect.check();
    }
  }
}

const watches = new WeakMap<http.Agent, SilenceWatch>();

export function silenceWatchOf(pool: http.Agent): SilenceWatch {
  const watch = watches.get(pool) ?? new SilenceWatch(pool);
  watches.set(pool, watch);
  return watch;
}
