import { isEqual, noop, union } from "es-toolkit";
import { LRUCache } from "lru-cache";
import pTimeout from "p-timeout";
import type { Logger } from "pino";
import { core, versionOf, type Api } from "../kube/api.ts";
import type { Inputs } from "../model/inputs.ts";
import { textAt } from "../model/json.ts";
import { statusName } from "../model/names.ts";
import type { NotificationSettings, TargetSettings } from "../settings/on-call.ts";
import type { Report } from "../state/report.ts";
import type { ReportChange } from "../status/store.ts";
import { parseDuration } from "../time/duration.ts";
import { rest } from "../time/waits.ts";
import {
  BACKLOG_KEY,
  backlogAfter,
  decodeBacklog,
  encodeBacklog,
  graceLeftMs,
  isOfCluster,
  overflowOf,
  type Backlog,
  type PendingNotice,
  type PendingNotification,
} from "./backlog.ts";
import type { Delivery } from "./channel.ts";
import { Outages } from "./outages.ts";
import { Permits, type DeclaredSync } from "./permits.ts";
import { Recipient } from "./recipient.ts";

const FAREWELL_MS = 2000;
const MOST_SYNCS = 10_000;
/** The waits before each attempt to save what was delivered. The first lets deliveries share a write, or the sync's own. */
const SAVE_WAITS_MS = [250, 500, 1000, 2000, 4000, 8000, 16_000, 32_000];

interface Options {
  readonly log: Logger;
  readonly inputs: Inputs;
  readonly api: Pick<Api, "get" | "patch">;
  /** That of the status ConfigMaps. */
  readonly namespace: string;
  /** A secret that all of the agent's processes share. */
  readonly readKey: () => Promise<Uint8Array>;
  /** Whether another process is known to have the sync now, and with it the backlog. */
  readonly isElsewhere: (sync: string) => boolean;
  /** Whether some targets may not be known yet. What is owed to unknown ones is kept until a `configure` after that. */
  readonly awaitsTargets: () => boolean;
  /** Those that this process runs in another cluster. */
  readonly syncsIn: (cluster: string) => { readonly sync: string; readonly report: Report }[];
}

interface SyncState {
  readonly sync: string;
  report: Report;
  backlog: Backlog;
  /** The backlog as the status ConfigMap has it, or will once the write under way has landed. */
  saved?: string | undefined;
  saving?: Promise<void> | undefined;
  graceTimer?: NodeJS.Timeout;
}

/** Turns changes of reports into notifications. Each stays in its sync's status until it has been delivered. */
export class Notifier {
  readonly #options: Options;
  readonly #permits: Permits;
  readonly #outages = new Outages();
  readonly #stopping = new AbortController();
  /** Only syncs that have a backlog. Some may have been removed since, hence the limit. */
  readonly #syncs = new LRUCache<string, SyncState>({
    maxSize: MOST_SYNCS,
    sizeCalculation: () => 1,
    dispose: ({ backlog }, _, why) => why === "evict" && this.#noteDropped(backlog.owed),
  });
  #recipients: Recipient[] = [];
  #cluster = "";
  #graceMs = 0;

  constructor(options: Options) {
    this.#options = options;
    this.#permits = new Permits(options.readKey);
  }

  /** A target keeps what it is owed for as long as it keeps its name. */
  configure({ cluster, targets, grace }: NotificationSettings = { cluster: "", targets: [], grace: "0" }): void {
    const former = this.#recipients;
    const reusable = cluster === this.#cluster ? former : [];
    this.#cluster = cluster;
    this.#graceMs = parseDuration(grace) ?? 0;
    this.#recipients = targets.map((it) => reusable.find(({ settings }) => isEqual(settings, it)) ?? this.#open(it));
    for (const recipient of former) if (!this.#recipients.includes(recipient)) recipient.close();
    if (this.#recipients.some(setsStatuses)) this.#permits.prepare();
    for (const state of Array.from(this.#syncs.values())) this.#adopt(state);
  }

  declare(sync: DeclaredSync): void {
    this.#permits.declare(sync);
    if (this.#recipients.some(setsStatuses)) this.#permits.prepare();
  }

  hear({ sync, before, after: report, outcomes, data }: ReportChange): void {
    if (!before) return this.#resume(sync, report, textAt(data, BACKLOG_KEY));
    const followers = this.#recipients.filter((it) => it.follows(sync, report));
    const state = this.#syncs.get(sync) ?? { sync, report, backlog: { owed: [] } };
    state.report = report;
    if (followers.length === 0) return;
    const options = {
      nowMs: Date.now(),
      graceMs: this.#graceMs,
      permit: followers.some(setsStatuses) ? this.#permits.issue(sync) : undefined,
      recipientsOf: (item: PendingNotification) =>
        followers.filter((it) => it.wants(item)).map(({ settings }) => settings.name),
    };
    const step = { sync, before, after: report, outcomes };
    state.backlog = backlogAfter(this.#outages.after(state.backlog, step, options), step, options);
    this.#schedule(state);
  }

  /** The entries that a write of the sync's status has to carry. An undefined one is removed. */
  dataFor(sync: string): Record<string, string | undefined> {
    const state = this.#syncs.get(sync);
    if (state) state.saved = encodeBacklog(state.backlog);
    if (state?.saved === undefined) this.#syncs.delete(sync);
    return { [BACKLOG_KEY]: state?.saved };
  }

  /** Gives requests under way a moment, and saves what was delivered. The rest is for the next process. */
  async close(): Promise<void> {
    this.#stopping.abort();
    const sent = Promise.all(this.#recipients.flatMap(({ sending }) => sending ?? []));
    const saved = sent.then(() => Promise.all([...this.#syncs.values()].flatMap(({ saving }) => saving ?? [])));
    await pTimeout(saved, { milliseconds: FAREWELL_MS, message: false });
    for (const recipient of this.#recipients) recipient.close();
  }

  #open(settings: TargetSettings): Recipient {
    const recipient: Recipient = new Recipient(settings, {
      ...this.#options,
      cluster: this.#cluster,
      permits: this.#permits,
      stopping: this.#stopping.signal,
      dueFrom: (sync) => this.#dueFrom(sync, recipient),
      onDone: (done) => {
        if (isOfCluster(done)) this.#outages.noteTold(done, settings.name);
        for (const sync of isOfCluster(done) ? this.#holdersOf(done, done.sync) : [done.sync]) {
          const state = this.#syncs.get(sync);
          if (state) this.#strike(state, (item, name) => isSame(item, done) && name === settings.name);
        }
      },
    });
    return recipient;
  }

  #dueFrom(sync: string, recipient: Recipient): Delivery[] {
    const target = recipient.settings.name;
    const owedBy = (name: string): PendingNotification[] => {
      const owed = this.#options.isElsewhere(name) ? [] : (this.#syncs.get(name)?.backlog.owed ?? []);
      return owed.filter(
        (it) => it.to.includes(target) && graceLeftMs(it, Date.now()) <= 0 && !this.#isSpent(it, target),
      );
    };
    const state = this.#syncs.get(sync);
    if (!state) return [];
    return owedBy(sync).flatMap((item): Delivery[] => {
      const delivery = { ...item, sync, report: state.report };
      if (!isOfCluster(item)) return [delivery];
      // One copy is sent, and the end of an outage only once its beginning has been.
      for (const holder of this.#outages.holdersOf(item)) {
        const first = owedBy(holder).find(isOfCluster);
        if (first?.id !== item.id) continue;
        if (holder !== sync || first !== item) return [];
        break;
      }
      // Orphans do not run, and are known only by their copies.
      const holders = this.#holdersOf(item, sync).filter((it) => owedBy(it).some((other) => isSame(other, item)));
      const followed = this.#options.syncsIn(item.cluster ?? "").filter((it) => recipient.follows(it.sync, it.report));
      return [
        {
          ...delivery,
          syncs: union(
            holders,
            followed.map((it) => it.sync),
          ).toSorted(),
        },
      ];
    });
  }

  #holdersOf(notice: PendingNotice, sender: string): string[] {
    return union([sender], [...this.#outages.holdersOf(notice)]);
  }

  #isSpent(item: PendingNotification, target: string): boolean {
    return isOfCluster(item) && this.#outages.isSpent(item, target);
  }

  /** This process has become the sync's writer. If nobody else has been meanwhile, it knows more than the status. */
  #resume(sync: string, report: Report, saved: string | undefined): void {
    const known = this.#syncs.get(sync);
    if (saved !== undefined && known?.saved === saved) return this.#adopt(Object.assign(known, { report }));
    const backlog = saved === undefined ? undefined : decodeBacklog(saved);
    this.#outages.resume(sync, backlog ?? { owed: [] }, report.activity === "orphaned");
    if (saved === undefined) return void this.#syncs.delete(sync);
    const damaged = "The %s of its status is damaged, so what waited there is not sent.";
    if (!backlog) this.#options.log.warn({ sync, reason: "NotificationFailed" }, damaged, BACKLOG_KEY);
    this.#adopt({ sync, report, saved, backlog: backlog ?? { owed: [] } });
  }

  /** The settings may have changed, or the status been edited, so no target is taken on trust. */
  #adopt(state: SyncState): void {
    const followers = this.#recipients.filter((it) => it.follows(state.sync, state.report));
    const isWhole = !this.#options.awaitsTargets();
    const isJudged = (name: string): boolean => isWhole || this.#recipients.some((it) => it.settings.name === name);
    if (isWhole && followers.length === 0) state.backlog = { owed: [] };
    this.#strike(
      state,
      (item, name) => isJudged(name) && !followers.some((it) => it.settings.name === name && it.wants(item)),
    );
  }

  #strike(state: SyncState, isOver: (item: PendingNotification, recipient: string) => boolean): void {
    const owed = state.backlog.owed.map((item) => ({ ...item, to: item.to.filter((name) => !isOver(item, name)) }));
    state.backlog = { ...state.backlog, owed };
    this.#schedule(state);
    state.saving ??= this.#save(state);
  }

  /** Trims the backlog, and wakes those to whom it owes something. */
  #schedule(state: SyncState): void {
    const { sync, backlog } = state;
    const nowMs = Date.now();
    const unspent = backlog.owed.map((item) =>
      isOfCluster(item) ? { ...item, to: item.to.filter((name) => !this.#isSpent(item, name)) } : item,
    );
    const wanted = unspent.filter((it) => it.to.length > 0 || graceLeftMs(it, nowMs) > 0);
    const overflow = overflowOf(wanted);
    const owed = wanted.slice(overflow.length);
    this.#noteDropped(overflow);
    state.backlog = { ...backlog, owed };
    if ((state.saved ?? encodeBacklog(state.backlog)) === undefined) this.#syncs.delete(sync);
    else this.#syncs.set(sync, state);
    for (const it of this.#recipients) if (owed.some(({ to }) => to.includes(it.settings.name))) it.wake(sync);

    clearTimeout(state.graceTimer);
    const leftMs = Math.max(0, ...owed.map((it) => graceLeftMs(it, nowMs)));
    const again = (): unknown => this.#syncs.peek(sync) === state && this.#schedule(state);
    if (leftMs > 0) state.graceTimer = setTimeout(again, Math.min(leftMs, 2 ** 31 - 1)).unref();
  }

  #noteDropped(items: readonly PendingNotification[]): void {
    for (const name of items.flatMap(({ to }) => to))
      this.#recipients.find(({ settings }) => settings.name === name)?.noteDropped();
  }

  /** If this never succeeds, the sync's next write does the same. At worst, the next process sends something again. */
  async #save(state: SyncState): Promise<void> {
    for (const waitMs of SAVE_WAITS_MS) {
      await rest(waitMs, this.#stopping.signal);
      await this.#replaceSaved(state).catch(noop);
      if (state.saved === undefined || state.saved === encodeBacklog(state.backlog)) break;
    }
    state.saving = undefined;
    if (this.#syncs.peek(state.sync) === state) this.#schedule(state);
  }

  /** It needs no Lease, since it replaces only the very text that this process has read or written. */
  async #replaceSaved(state: SyncState): Promise<void> {
    const { sync, saved, backlog } = state;
    const text = encodeBacklog(backlog);
    if (saved === undefined || saved === text) return;
    const { api, namespace } = this.#options;
    const address = core("configmaps", namespace, statusName(sync));
    const call = { signal: AbortSignal.timeout(30_000), priority: "background" } as const;
    const status = await api.get(address, call);
    if (!status || textAt(status, "data", BACKLOG_KEY) !== saved) return;
    const patch = { data: { [BACKLOG_KEY]: text ?? null } };
    await api.patch(address, patch, versionOf(status), { ...call, metadataOnly: true });
    if (state.saved === saved) state.saved = text;
  }
}

function isSame(one: PendingNotification, other: PendingNotification): boolean {
  return one.id === other.id && (!isOfCluster(one) || !isOfCluster(other) || one.kind === other.kind);
}

function setsStatuses({ settings }: Recipient): boolean {
  return settings.github !== undefined || settings.gitlab !== undefined;
}
