import { randomUUID } from "node:crypto";
import { LRUCache } from "lru-cache";
import type { Step } from "../status/news.ts";
import { hasAnswered, hasGoneWithCluster, outageFound, outageIn } from "../status/outage.ts";
import { isOfCluster, type Backlog, type BacklogOptions, type PendingNotice } from "./backlog.ts";

/** Even with no `grace`: after a restart, the statuses that know of an outage have to be read before it is told again. */
const LEAST_GRACE_MS = 2000;
const MOST_OUTAGES = 10_000;

interface SharedOutage {
  readonly id: string;
  readonly untilMs: number;
  /** The syncs that may hold a notice of it, and those of them that have yet to find the cluster again. */
  readonly holders: Set<string>;
  readonly lost: Set<string>;
  /** The kind and the target of each notice that was delivered. */
  readonly told: Set<string>;
  /** `brief`: it ended within its grace. */
  end?: "brief" | "lasting";
}

/**
 * Makes one notice of a cluster's outage, and one of its end. Each of its syncs holds a copy under the same id, so that
 * the notice outlasts any of them, and the process. The first copy that a target takes stands for all.
 */
export class Outages {
  readonly #byId = new LRUCache<string, SharedOutage>({ maxSize: MOST_OUTAGES, sizeCalculation: () => 1 });
  readonly #latest = new Map<string, SharedOutage>();
  readonly #ofSync = new Map<string, SharedOutage>();

  /** Takes in what a sync's last writer has left. */
  resume(sync: string, { outage: saved, owed }: Backlog, isOrphan: boolean): void {
    this.#leave(sync);
    const notices = owed.filter(isOfCluster);
    for (const { id, grace } of notices) this.#named(id, grace?.untilMs ?? 0).holders.add(sync);
    if (!saved) return;
    const outage = this.#named(saved.id, saved.untilMs);
    const unsent = notices.find(({ id, kind }) => id === saved.id && kind === "failed")?.to ?? [];
    for (const target of saved.to) if (!unsent.includes(target)) outage.told.add(`failed ${target}`);
    // Nothing would tell an orphan that the cluster is back, and a later outage would pass for this one.
    if (!isOrphan) this.#enter(sync, outage);
    if (outage.untilMs >= (this.#latest.get(saved.cluster)?.untilMs ?? 0)) this.#latest.set(saved.cluster, outage);
  }

  /** The backlog with what a change of the report means for the sync's cluster. */
  after(backlog: Backlog, step: Step, options: BacklogOptions): Backlog {
    const { cluster } = step.after;
    const had = backlog.outage;
    const hasMoved = had !== undefined && had.cluster !== cluster;
    const latest = cluster === undefined ? undefined : this.#latest.get(cluster);
    const isBack = !hasMoved && hasAnswered(step);
    if (latest && isBack) latest.end ??= options.nowMs < latest.untilMs ? "brief" : "lasting";
    const isOut = had && (hasMoved || !(outageIn(step.after) ?? hasGoneWithCluster(step.after)));
    const next = isOut ? this.#left(backlog, step, isBack ? latest : undefined, options) : backlog;
    return next.outage ? next : this.#joined(next, step, options);
  }

  /** Whether a copy has nothing more to say to the target. */
  isSpent({ id, kind }: PendingNotice, target: string): boolean {
    const outage = this.#byId.get(id);
    return outage?.end === "brief" || outage?.told.has(`${kind} ${target}`) === true;
  }

  noteTold({ id, kind }: PendingNotice, target: string): void {
    this.#byId.get(id)?.told.add(`${kind} ${target}`);
  }

  holdersOf({ id }: PendingNotice): ReadonlySet<string> {
    return this.#byId.get(id)?.holders ?? new Set();
  }

  #joined(backlog: Backlog, step: Step, options: BacklogOptions): Backlog {
    const found = outageFound(step);
    if (!found) return backlog;
    const { cluster, reason, message } = found;
    const known = this.#latest.get(cluster);
    const isGoingOn = known && !known.end && (known.lost.size > 0 || options.nowMs < known.untilMs);
    const outage = isGoingOn
      ? known
      : this.#named(randomUUID(), options.nowMs + Math.max(options.graceMs, LEAST_GRACE_MS));
    const { id, untilMs } = outage;
    this.#latest.set(cluster, outage);
    this.#enter(step.sync, outage);
    const notice = noticeOf(outage, "failed", step, { reason, message, phase: "Failed" }, options);
    const owed = [...backlog.owed, { ...notice, grace: { untilMs, errors: [] } }];
    return { ...backlog, owed, outage: { id, cluster, untilMs, to: notice.to } };
  }

  /** With no `ended`, the sync has gone elsewhere or is no longer declared, which says nothing of the cluster. */
  #left(
    { outage: had, ...backlog }: Backlog,
    step: Step,
    ended: SharedOutage | undefined,
    options: BacklogOptions,
  ): Backlog {
    this.#leave(step.sync);
    const isWithheld = had !== undefined && options.nowMs < had.untilMs;
    const owed = backlog.owed.filter((it) => !isWithheld || it.id !== had.id);
    if (ended?.end !== "lasting") return { ...backlog, owed };
    ended.holders.add(step.sync);
    const facts = { reason: "Recovered", message: "Its syncs go on.", phase: "Syncing" };
    return { ...backlog, owed: [...owed, noticeOf(ended, "recovered", step, facts, options)] };
  }

  #named(id: string, untilMs: number): SharedOutage {
    const outage = this.#byId.get(id) ?? { id, untilMs, holders: new Set(), lost: new Set(), told: new Set() };
    this.#byId.set(id, outage);
    return outage;
  }

  #enter(sync: string, outage: SharedOutage): void {
    this.#ofSync.set(sync, outage);
    for (const syncs of [outage.holders, outage.lost]) syncs.add(sync);
  }

  #leave(sync: string): void {
    this.#ofSync.get(sync)?.lost.delete(sync);
    this.#ofSync.delete(sync);
  }
}

function noticeOf(
  { id }: SharedOutage,
  kind: "failed" | "recovered",
  { after: { cluster, times } }: Step,
  facts: PendingNotice["facts"],
  { recipientsOf }: BacklogOptions,
): PendingNotice {
  const notice: PendingNotice = { id, to: [], kind, cluster, about: "cluster", time: times.changed, facts };
  return { ...notice, to: recipientsOf(notice) };
}
