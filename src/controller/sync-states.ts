import { LRUCache } from "lru-cache";
import type { Parents } from "../applyset/parents.ts";
import { core } from "../kube/api.ts";
import type { Cluster } from "../kube/cluster.ts";
import { statusName } from "../model/names.ts";
import type { PublishedState, SyncIndex } from "../reconcile/depends-on.ts";
import { settingsHash } from "../settings/digests.ts";
import type { Settings, SyncSettings } from "../settings/schema.ts";
import type { TrackedRef } from "../source/ref.ts";
import { isSynced, type Progress, type Report } from "../state/report.ts";
import { reportIn } from "../status/document.ts";
import { whyNotReady } from "../status/headline.ts";
import { abortable } from "../time/waits.ts";

/** A sync that this process runs. */
export interface LocalSync {
  /** Undefined while another process is its writer. */
  published(): PublishedState | undefined;
  readonly ref: TrackedRef;
  /** Has it catch up with a listing of Git that is no older than this. */
  hurry(notBeforeMs: number): void;
}

interface Place {
  readonly cluster: Cluster;
  readonly namespace: string;
  readonly parents: Parents;
  readonly watch: boolean;
  readonly syncNames: () => string[];
  readonly fleet: () => { readonly settings: Settings };
  readonly signal: AbortSignal;
}

const HASHES = new WeakMap<SyncSettings, string>();

function hashOf(settings: SyncSettings): string {
  const hash = HASHES.get(settings) ?? settingsHash(settings);
  HASHES.set(settings, hash);
  return hash;
}

export function publishedState(
  sync: string,
  report: Report | undefined,
  seenMs: number,
  dependsOn = report?.dependsOn ?? [],
): PublishedState {
  return {
    progress: report,
    dependsOn,
    seenMs,
    whyNotReady: report ? whyNotReady(report, sync) : "which has not synced yet.",
  };
}

/** Where syncs stand: from memory if this process runs them, else from their status ConfigMaps. All by the name of that. */
export class SyncStates implements SyncIndex {
  /** For a command, whose syncs stay the same while it runs: those whose interpreted object it has changed meanwhile. */
  readonly superseded = new Set<string>();
  readonly #place: Place;
  readonly #local = new Map<string, LocalSync>();
  readonly #remote = new Map<string, Promise<PublishedState | undefined>>();
  readonly #watchers = new Map<string, Set<() => void>>();
  readonly #changedAt = new LRUCache<string, number>({ maxSize: 50_000, sizeCalculation: () => 1 });
  #declared: { readonly of: Settings; readonly byName: ReadonlyMap<string, SyncSettings> } | undefined;
  #clock = 0;

  constructor(place: Place) {
    this.#place = place;
    place.parents.listen((name) => {
      this.#remote.delete(name);
      if (name.endsWith(statusName("")) && !this.#local.get(name)?.published()) this.#tell(name);
    });
  }

  /** Take it before reading, and pass it to `watch`, so that no change falls in between. */
  get mark(): number {
    return this.#clock;
  }

  /** Answers with the way to take it off. */
  add(sync: string, local: LocalSync): () => void {
    this.#local.set(statusName(sync), local);
    this.changed(sync);
    return () => {
      this.#local.delete(statusName(sync));
      this.changed(sync);
    };
  }

  changed(sync: string): void {
    this.#tell(statusName(sync));
  }

  hurry(sync: string, notBeforeMs: number): void {
    this.#local.get(statusName(sync))?.hurry(notBeforeMs);
  }

  /** Of a sync that this process runs. */
  refOf(sync: string): TrackedRef | undefined {
    return this.#local.get(statusName(sync))?.ref;
  }

  /** Undefined if this agent's settings do not declare it. */
  settingsOf(sync: string): SyncSettings | undefined {
    const { settings } = this.#place.fleet();
    if (this.#declared?.of !== settings)
      this.#declared = { of: settings, byName: new Map(settings.syncs.map((it) => [it.name, it])) };
    return this.#declared.byName.get(sync);
  }

  /** Whether other settings are declared for it than its progress is of. */
  hasNewSettings(sync: string, progress: Progress): boolean {
    const settings = this.settingsOf(sync);
    return settings !== undefined && hashOf(settings) !== progress.settingsHash;
  }

  async read(sync: string): Promise<PublishedState | undefined> {
    const known = this.#local.get(statusName(sync))?.published() ?? (await this.#readStatus(sync));
    if (known?.progress && this.#isOutdated(sync, known.progress)) return publishedState(sync, undefined, 0);
    return (
      known ??
      (this.settingsOf(sync) || this.#place.syncNames().includes(sync) ? publishedState(sync, undefined, 0) : undefined)
    );
  }

  /** What its status says, also while a sync that has just started has yet to speak for itself. */
  async readSaved(sync: string): Promise<PublishedState | undefined> {
    return this.#place.parents.has(statusName(sync)) ? this.#readStatus(sync) : undefined;
  }

  /** Calls back for each change of these syncs, and at once if one has changed since the mark. Answers with the way to stop. */
  watch(syncs: readonly string[], mark: number, onChange: () => void): () => void {
    const names = syncs.map(statusName);
    for (const name of names)
      this.#watchers.set(name, (this.#watchers.get(name) ?? new Set<() => void>()).add(onChange));
    if (names.some((name) => (this.#changedAt.get(name) ?? 0) > mark)) onChange();
    return () => {
      for (const name of names) {
        const watchers = this.#watchers.get(name);
        if (watchers?.delete(onChange) && watchers.size === 0) this.#watchers.delete(name);
      }
    };
  }

  /** Resolves at the first change of the sync since the mark. */
  async nextChange(sync: string, mark: number, signal: AbortSignal): Promise<void> {
    let stop: (() => void) | undefined;
    await abortable(new Promise<void>((resolve) => (stop = this.watch([sync], mark, resolve))), signal).finally(() =>
      stop?.(),
    );
  }

  /** Whether an interpreted object has changed, and its sync has yet to say so. */
  #isOutdated(sync: string, progress: Progress): boolean {
    if (progress.object === undefined || !isSynced(progress)) return false;
    if (this.superseded.has(sync)) return true;
    const { refused = [] } = this.#place.fleet().settings;
    return this.settingsOf(sync) ? this.hasNewSettings(sync, progress) : refused.some(({ name }) => name === sync);
  }

  #readStatus(sync: string): Promise<PublishedState | undefined> {
    const { cluster, namespace, watch, signal } = this.#place;
    const [name, seenMs] = [statusName(sync), performance.now()];
    const reading =
      this.#remote.get(name) ??
      cluster.api.get(core("configmaps", namespace, name), { signal, priority: "urgent" }).then((status) => {
        const report = reportIn(status);
        return report && publishedState(sync, report, seenMs);
      });
    if (watch) this.#remote.set(name, reading);
    reading.catch(() => this.#remote.delete(name));
    return reading;
  }

  #tell(name: string): void {
    this.#changedAt.set(name, ++this.#clock);
    for (const onChange of this.#watchers.get(name) ?? []) onChange();
  }
}
