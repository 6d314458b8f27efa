import { setImmediate } from "node:timers/promises";
import { memoize, once } from "es-toolkit";
import { meaningsOf, pickRef, refNotFound } from "./refs.ts";
import type { Source } from "./source.ts";

interface Listing {
  /** Infinite until it starts, and until then any caller may join. */
  startedMs: number;
  readonly refs: Set<string>;
  readonly done: Promise<unknown>;
  readonly resolve: (ref: string) => Promise<string>;
}

/** Shares ref listings between callers. One runs at a time, and asks only for the refs that callers have named. */
export class Listings {
  #running: Listing | undefined;
  #latest: Listing | undefined;

  constructor(private readonly source: Source) {}

  resolve(ref: string, notBeforeMs: number): Promise<string> {
    const running = this.#running;
    if (running && running.startedMs >= notBeforeMs && running.refs.has(ref)) return running.resolve(ref);
    // Throws for a malformed ref, which would otherwise fail the listing for everyone.
    meaningsOf(ref);
    if (this.#latest?.startedMs !== Infinity) this.#latest = this.#queueAfter(this.#latest);
    this.#latest.refs.add(ref);
    return this.#latest.resolve(ref);
  }

  #queueAfter(previous: Listing | undefined): Listing {
    const { source } = this;
    const refs = new Set(previous?.refs);
    const listed = Promise.all([previous?.done, setImmediate()]).then(() => {
      listing.startedMs = performance.now();
      this.#running = listing;
      return source.listRefs([...refs].flatMap(meaningsOf));
    });
    const listNames = once(() => source.listNames());
    const resolve = memoize(async (ref: string) => {
      const id = pickRef(source.label, ref, await listed);
      if (id === undefined) throw refNotFound(source.label, ref, await listNames());
      return id;
    });
    const listing: Listing = { startedMs: Infinity, refs, done: listed.catch(() => undefined), resolve };
    return listing;
  }
}
