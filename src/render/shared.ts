// The syncs of many clusters often differ in little but where they go. What one of them has rendered, the others take.

import { omit } from "es-toolkit";
import { canonicalJson, shortDigest } from "../model/digest.ts";
import { abortable } from "../time/waits.ts";

interface Entry {
  readonly result: Promise<unknown>;
  /** That of the sync which does the work. */
  readonly signal: AbortSignal;
  holders: number;
}

interface Asking {
  readonly signal: AbortSignal;
  /** Nothing may come from a cache. */
  readonly fresh: boolean;
}

/**
 * No build reads these settings unless its key says so. All others must be equal, such as the repository, the account
 * and the keys, so that no sync gets what it could not have made itself.
 */
const OWN = `name cluster labels lineage step soak promoteFrom dependsOn startAfter windows apply suspend
  targetNamespace namespaceMetadata commonMetadata images kinds argocdSource sources helm substitute patches`.split(
  /\s+/,
);

/** The results that some sync of the process still uses, by a digest of all that decides them. */
export class SharedWork {
  readonly #entries = new Map<string, Entry>();

  /** Answers with the way to make a `Share` for a sync with these settings. */
  forSync(settings: object): () => Share {
    const all: Readonly<Record<string, unknown>> = { ...settings };
    const scope = shortDigest(canonicalJson(omit(all, OWN)), 32);
    return () => new Share(this.#entries, scope);
  }
}

/** What one build or render has of the shared work. It keeps each result for others until it is released. */
export class Share {
  readonly #entries: Map<string, Entry>;
  readonly #scope: string;
  readonly #held = new Map<Entry, string>();

  constructor(entries = new Map<string, Entry>(), scope = "") {
    this.#entries = entries;
    this.#scope = scope;
  }

  /** A failure is shared only with those that have waited for it, and so is a result that `lasts` refuses. */
  async get<T>(
    decisive: readonly unknown[],
    asking: Asking,
    work: () => Promise<T>,
    lasts: (result: T) => boolean = () => true,
  ): Promise<T> {
    const { signal, fresh } = asking;
    signal.throwIfAborted();
    const key = shortDigest(canonicalJson([this.#scope, decisive]), 32);
    const found = fresh ? undefined : this.#entries.get(key);
    const entry = found ?? { result: work(), signal, holders: 0 };
    this.#entries.set(key, entry);
    if (!this.#held.has(entry)) entry.holders++;
    this.#held.set(entry, key);
    try {
      // oxlint-disable-next-line typescript/no-unsafe-type-assertion -- One key stands for one kind of work.
      const result = (await (found ? abortable(entry.result, signal) : entry.result)) as T;
      if (!lasts(result)) this.#forget(entry, key);
      return result;
    } catch (error) {
      if (found && signal.aborted) throw error;
      this.#forget(entry, key);
      // The sync that did the work has stopped, or moved on.
      if (found?.signal.aborted) return this.get(decisive, asking, work, lasts);
      throw error;
    }
  }

  release(): void {
    for (const [entry, key] of this.#held) if (--entry.holders === 0) this.#forget(entry, key);
    this.#held.clear();
  }

  #forget(entry: Entry, key: string): void {
    if (this.#entries.get(key) === entry) this.#entries.delete(key);
  }
}

/** Has equal values be one object in memory, for as long as anything uses it. */
export class Interned<Value extends object> {
  readonly #values = new Map<string, WeakRef<Value>>();
  readonly #gone = new FinalizationRegistry<string>((key) => this.get(key) ?? this.#values.delete(key));

  get(key: string): Value | undefined {
    return this.#values.get(key)?.deref();
  }

  of(key: string, value: Value): Value {
    const known = this.get(key);
    if (known) return known;
    this.#values.set(key, new WeakRef(value));
    this.#gone.register(value, key);
    return value;
  }
}
