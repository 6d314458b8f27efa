import type { Parents } from "../applyset/parents.ts";
import { statusName } from "../model/names.ts";

/** Another shard may have seen a commit that a listing of this age does not show. */
const DELAY_MS = 1000;

/** Wakes a sync once the status of another changes, as it does when that one takes up a commit or is dropped. */
export class StatusWaker {
  readonly #parents: Parents;
  readonly #wake: () => void;
  #stop = (): void => undefined;

  constructor(parents: Parents, wake: () => void) {
    this.#parents = parents;
    this.#wake = wake;
  }

  /** Call it before asking the others, and its answer with those to wait for, so that no change falls in between. */
  listen(): (syncs: readonly string[]) => void {
    const changed = new Set<string>();
    this.#listenWith((name) => changed.add(name));
    return (syncs) => {
      const awaited = new Set(syncs.map(statusName));
      const hear = (name: string): void => {
        if (!awaited.has(name)) return;
        awaited.clear();
        this.close();
        setTimeout(this.#wake, DELAY_MS).unref();
      };
      if (awaited.size === 0) return this.close();
      this.#listenWith(hear);
      changed.forEach(hear);
    };
  }

  close(): void {
    this.#stop();
  }

  #listenWith(listener: (name: string) => void): void {
    this.#stop();
    this.#stop = this.#parents.listen(listener);
  }
}
