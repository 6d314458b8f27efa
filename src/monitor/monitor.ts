import type { DesiredSet } from "../desired/desired.ts";
import { assess, type Judge } from "../health/assess.ts";
import { HEALTHY, progressing } from "../health/assessment.ts";
import { ruleFor } from "../health/policy.ts";
import { uidOf } from "../kube/api.ts";
import type { KindInfo } from "../model/desired.ts";
import type { Unhealthy } from "../model/health.ts";
import { keyOf, kindId, type ObjectRef } from "../model/identity.ts";
import { runsToEnd } from "../objects/kinds.ts";
import { redactor } from "../secrets/redact.ts";
import { Examiner, PENDING, unreadable, type InformerOf, type Viewpoint } from "./examiner.ts";
import { assessor, runAssessor, type KindWatch } from "./kind-watch.ts";
import { watchNonMembers } from "./non-member-watches.ts";
import { forGoal, presenter, type Goal, type ObjectHealth } from "./object-health.ts";
import { Tracker, Waker, type HealthWait, type Standing } from "./tracker.ts";
import type { HealthWatches } from "./watches.ts";

type Doomed = ObjectRef & { readonly uid?: string };

/** The health of one sync. */
export class Monitor {
  readonly #watches: HealthWatches;
  readonly #options: Viewpoint;
  readonly #waker = new Waker();
  readonly #examiner: Examiner;
  readonly #trackers = new Set<Tracker>();
  readonly #whole: Tracker;
  readonly #kinds = new Map<string, KindWatch>();
  #desired: DesiredSet = new Map();
  #watched: readonly ObjectRef[] = [];
  #redact = presenter((message) => message);

  constructor(watches: HealthWatches, options: Viewpoint) {
    this.#watches = watches;
    this.#options = options;
    this.#examiner = new Examiner(watches, options, this.#waker.wakeSoon);
    this.#whole = this.#tracker(() => this.#examiner.examine(this.#watched, this.#informerOf), [this.#examiner]);
  }

  /** Makes these the objects that `current` is about, and whose secrets no message shows. It sends nothing. */
  follow(desired: DesiredSet): void {
    const all = [...desired.values()];
    this.#desired = desired;
    this.#redact = presenter(redactor(all.map((it) => it.manifest)));
    this.#watched = all.filter((ref) => {
      const kind = this.#watches.cluster.discovery.kind(kindId(ref));
      return !kind || this.#examiner.needsBody(kind, ref);
    });
    const kinds = new Set(this.#watched.map(kindId));
    for (const [id, watch] of this.#kinds) {
      if (kinds.has(id)) watch.retry();
      else this.#leave(id, watch);
    }
    this.#waker.wakeSoon();
  }

  /** Worst first, once the watches have listed and have caught up with our own writes. */
  async current(signal: AbortSignal): Promise<Unhealthy[]> {
    return (await this.#whole.current(signal)).unhealthy;
  }

  onChange(listener: (unhealthy: Unhealthy[]) => void): () => void {
    return this.#whole.onChange(({ unhealthy }) => listener(unhealthy));
  }

  /** Follows objects, which need not be members, towards a goal, until the tracker is closed. */
  watch(refs: readonly ObjectRef[], goal?: Goal): Tracker {
    return this.#watch(refs, goal, this.#options, (ref) => this.#isMember(ref));
  }

  /** Follows an object whoever owns it, with no exemption. Without a judge, the goal is that it is Healthy. */
  watchOther(ref: ObjectRef, judge: Judge | undefined): Tracker {
    const policy = { healthRules: this.#options.policy.healthRules, healthIgnore: [] };
    return this.#watch([ref], undefined, { ...this.#options, policy, judge }, () => false);
  }

  #watch(
    refs: readonly ObjectRef[],
    goal: Goal | undefined,
    viewpoint: Viewpoint,
    isMember: (ref: ObjectRef) => boolean,
  ): Tracker {
    const { as, policy, judge } = viewpoint;
    const { wakeSoon: onChange } = this.#waker;
    const mustRun = (ref: ObjectRef): boolean => goal === "completed" && runsToEnd(ref);
    const examiner = new Examiner(this.#watches, { ...viewpoint, mustRun }, onChange);
    const nonMembers = new Set(refs.filter((ref) => mustRun(ref) || !isMember(ref)));
    const assessorOf = (kind: KindInfo, ref: ObjectRef): ReturnType<typeof assessor> => {
      if (judge) return { read: (object) => assess(kind, object, judge) };
      return mustRun(ref) ? runAssessor(kind) : assessor(kind, ruleFor(policy, ref));
    };
    const watches = watchNonMembers(this.#watches.cluster, [...nonMembers], (kind, ref) =>
      examiner.needsBody(kind, ref)
        ? { ...assessorOf(kind, ref), call: { as }, onChange }
        : { read: () => HEALTHY, call: { as, metadataOnly: true }, onChange },
    );
    const informerOf: InformerOf = (kind, ref) =>
      nonMembers.has(ref) ? watches.informerOf(kind, ref) : this.#informerOf(kind, ref);
    return this.#tracker(() => examiner.examine(refs, informerOf).map((it) => forGoal(it, goal)), [examiner, watches]);
  }

  /** The goal is that none exists. One with a `uid` is also gone when another object has taken its name. */
  watchGone(refs: readonly Doomed[]): Tracker {
    const { cluster } = this.#watches;
    const uids = watchNonMembers(cluster, refs, () => ({
      read: uidOf,
      call: { as: this.#options.as, metadataOnly: true },
      onChange: this.#waker.wakeSoon,
    }));
    const examine = (ref: Doomed): Omit<ObjectHealth, "ref"> => {
      const kind = cluster.discovery.kind(kindId(ref));
      const informer = kind && uids.informerOf(kind, ref);
      if (informer?.failure) return unreadable(informer.failure);
      if (informer?.isListing) return PENDING;
      const uid = informer?.get(ref);
      return uid !== undefined && uid === (ref.uid ?? uid) ? progressing("it is not gone yet") : HEALTHY;
    };
    return this.#tracker(() => refs.map((ref) => ({ ...examine(ref), ref })), [uids]);
  }

  until(refs: readonly ObjectRef[], wait: HealthWait & { readonly goal?: Goal }): Promise<Standing> {
    return this.watch(refs, wait.goal).finish(wait);
  }

  untilGone(refs: readonly Doomed[], wait: HealthWait): Promise<Standing> {
    return this.watchGone(refs).finish(wait);
  }

  close(): void {
    for (const tracker of this.#trackers) tracker.close();
    for (const [id, watch] of this.#kinds) this.#leave(id, watch);
    this.#watches.users.delete(this);
  }

  #tracker(examine: () => ObjectHealth[], parts: readonly { close(): void }[]): Tracker {
    const tracker = new Tracker({
      waker: this.#waker,
      examine,
      redact: (message) => this.#redact(message),
      release: () => {
        this.#trackers.delete(tracker);
        for (const part of parts) part.close();
      },
    });
    this.#trackers.add(tracker);
    this.#watches.users.add(this);
    return tracker;
  }

  #isMember(ref: ObjectRef): boolean {
    const live = this.#watches.members.index.get(keyOf(ref));
    return live ? live.setId === this.#options.setId : this.#desired.has(keyOf(ref));
  }

  readonly #informerOf: InformerOf = (kind, ref) => {
    if (!this.#examiner.needsBody(kind, ref)) return undefined;
    const { setId, as, policy } = this.#options;
    const watch =
      this.#kinds.get(kindId(kind)) ??
      this.#watches.join({ kind, as, rule: ruleFor(policy, ref) }, setId, this.#waker.wakeSoon);
    this.#kinds.set(kindId(kind), watch);
    return watch.informerOf(ref.namespace);
  };

  #leave(id: string, watch: KindWatch): void {
    this.#kinds.delete(id);
    this.#watches.leave(watch, this.#options.setId, this.#waker.wakeSoon);
  }
}
