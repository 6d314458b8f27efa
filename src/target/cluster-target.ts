import pMap from "p-map";
import { Applier, type ApplierParts } from "../apply/applier.ts";
import { ensureTargetNamespace } from "../apply/stages.ts";
import { MemberWriter, type Withheld } from "../apply/writer.ts";
import { affectsPruning } from "../applyset/member-index.ts";
import type { DesiredSet } from "../desired/desired.ts";
import type { Order } from "../desired/order.ts";
import { noLongerScaled } from "../desired/scaling.ts";
import { Fights } from "../drift/fights.ts";
import { DriftRepair, type RepairListener } from "../drift/repair.ts";
import { DeleteHookStore } from "../hooks/deletion-store.ts";
import { HookRun, type HookOptions, type Hooks } from "../hooks/run.ts";
import type { Call } from "../kube/client.ts";
import { MOST_IN_FLIGHT } from "../kube/throttle.ts";
import type { Desired } from "../model/desired.ts";
import type { ObjectRef } from "../model/identity.ts";
import { ANNOTATION, statusName } from "../model/names.ts";
import type { Outcome } from "../model/outcome.ts";
import { userOf } from "../model/tenancy.ts";
import { Monitor } from "../monitor/monitor.ts";
import type { HealthWatches } from "../monitor/watches.ts";
import { isProven } from "../objects/hash.ts";
import { changedScopeSettings } from "../prune/accidental-removal.ts";
import { noteConfigUsers, stillUsed, type ConfigUsers } from "../prune/config-users.ts";
import type { PrunePlan } from "../prune/plan.ts";
import { prune } from "../prune/prune.ts";
import type { Renders } from "../render/renders.ts";
import { scopeSettingsOf } from "../settings/digests.ts";
import type { SyncSettings } from "../settings/schema.ts";
import { trimLedger } from "../state/record.ts";
import type { StateStore } from "../state/store.ts";
import { parseDuration } from "../time/duration.ts";
import { abortable } from "../time/waits.ts";
import { ClusterRollout } from "./cluster-rollout.ts";
import { MemberHealth } from "./member-health.ts";
import { MemberSet, type SharedCluster } from "./member-set.ts";
import { NamespaceKeeper } from "./namespace-keeper.ts";
import type { Rollout, RolloutOptions, Target } from "./target.ts";

/** What happens to a sync's members between its passes. */
export interface TargetListener extends RepairListener {
  /** A member that is not declared has changed in a way that may alter its prune. */
  onStaleChange(): void;
  onHealthChange(): void;
}

export interface WatchedCluster extends SharedCluster {
  readonly healthWatches: HealthWatches;
  /** Whether the process follows changes, or only lists. */
  readonly watch: boolean;
}

/** What a target needs of the rest of its sync. */
export interface TargetParts extends Pick<ApplierParts, "store" | "askOwner"> {
  /** They differ from the declared ones while a pin names earlier ones. */
  readonly inForce: () => Recaller;
  /** Lends the settings that were last let in, which those in force may not have been. */
  readonly withLastGood: <T>(commitId: string, work: (lastGood: Recaller) => Promise<T>) => Promise<T>;
}

interface Recaller {
  readonly settings: SyncSettings;
  readonly renders: Pick<Renders, "recall">;
}

/** The target that really writes. Between passes, it keeps the cluster at the commit that is enforced. */
export class ClusterTarget implements Target {
  readonly set: MemberSet;
  readonly monitor: Monitor;
  readonly health: MemberHealth;
  readonly #shared: WatchedCluster;
  readonly #store: StateStore;
  readonly #inForce: TargetParts["inForce"];
  readonly #withLastGood: TargetParts["withLastGood"];
  readonly #listener: TargetListener;
  readonly #fights = new Fights((key) => this.#drift.check(key));
  readonly #writer: MemberWriter;
  readonly #drift: DriftRepair;
  readonly #deleteHooks: DeleteHookStore;
  readonly #namespace: NamespaceKeeper;
  readonly #life = new AbortController();

  constructor(
    settings: SyncSettings,
    shared: WatchedCluster,
    { store, askOwner, inForce, withLastGood }: TargetParts,
    listener: TargetListener,
  ) {
    const set = (this.set = new MemberSet(shared, settings.name, settings));
    const { setId, cluster, members, namespace, hashKey } = set;
    this.#shared = shared;
    this.#store = store;
    this.#inForce = inForce;
    this.#withLastGood = withLastGood;
    this.#listener = listener;
    const monitor = new Monitor(shared.healthWatches, { setId, as: userOf(settings), policy: settings, store });
    const declared = (): DesiredSet => this.desired;
    const parts = { cluster, members, namespace, setId, hashKey, policy: settings, store, monitor, declared, askOwner };
    this.monitor = monitor;
    this.#deleteHooks = new DeleteHookStore(shared.home.api, namespace, set.sync);
    this.#writer = new MemberWriter(new Applier(parts), store, this.#fights);
    this.#drift = new DriftRepair(this.#writer, cluster.api.client.throttle, listener);
    this.#namespace = new NamespaceKeeper({ set, store, listener, watch: shared.watch, drift: settings.drift });
    this.health = new MemberHealth(monitor, this.#writer, members, () => listener.onHealthChange());

    members.subscribe(setId, (change) => {
      if (this.desired.has(change.key)) return this.#drift.check(change.key);
      const isOurs = [change.before, change.after].some((live) => live && isProven(setId, live));
      if (isOurs && affectsPruning(change)) listener.onStaleChange();
    });
    const auditMs = parseDuration(settings.auditInterval);
    if (auditMs && shared.watch) void this.#drift.audit(auditMs, this.#life.signal);
  }

  get desired(): DesiredSet {
    return this.#writer.desired;
  }

  /** The declared objects that are left as they are. */
  get standing(): Outcome[] {
    return [...this.#writer.standing, ...this.#namespace.standing];
  }

  /** After a restart, takes up the last commit that was let in, so that its drift and health are known. False if there is none. */
  async followLastGood(call: Call): Promise<boolean> {
    const store = this.#store;
    const { enforcedCommit, scopeSettings, releaseName, left, ledger } = store.state.record;
    if (this.desired.size > 0) return true;
    // That commit was let in for another cluster, and nothing of it is in this one.
    if (enforcedCommit === undefined || (left && ledger.size === 0)) return false;
    // Settings from before a rename leave out the release name that later ones may spell out.
    const coversSame = (settings: SyncSettings): boolean =>
      [settings.name, releaseName ?? settings.name].some(
        (name) => !changedScopeSettings(scopeSettings, scopeSettingsOf({ ...settings, name })),
      );
    const desired = await this.#withLastGood(enforcedCommit, async (it) =>
      coversSame(it.settings) ? this.#placeEarlier(enforcedCommit, it) : undefined,
    );
    if (!desired) return false;
    if (!store.isScopeSaved) await store.checkpoint("BeforeFirstWrite", call);
    await this.set.observe(store.state.record.scope);
    // It may no longer render to what was let in, and the new objects would pass for missing.
    const withheld = await this.#appliedVersions(desired);
    call.signal.throwIfAborted();
    this.#follow(desired, withheld);
    this.#namespace.follow(this.#settings, desired);
    return true;
  }

  async keepLastGood(call: Call, isResync = false): Promise<void> {
    const repair = async (): Promise<void> => {
      if (!(await this.followLastGood(call))) return;
      const writer = this.#writer;
      // The ledger has neither version of an object whose recreation was cut short, so no repair would bring it back.
      for (const it of writer.applier.preserved.keys.flatMap(
        (key) => writer.enforced(key) ?? this.desired.get(key) ?? [],
      ))
        if (writer.applier.plan(it).do === "create") await writer.apply(it, { ...call, sinceMs: performance.now() });
      await this.#repairApplied(this.desired.keys(), call, isResync);
    };
    await abortable(repair(), call.signal).catch(() => call.signal.throwIfAborted());
  }

  labelNamespace(desired: DesiredSet, call: Call): Promise<Outcome[]> {
    return this.#namespace.apply(this.#settings, desired, call);
  }

  hooks(desired: DesiredSet, options: HookOptions, call: Call): Hooks {
    const status = `-n ${this.set.namespace} configmap ${statusName(this.set.sync)}`;
    const advice = (id: string): string =>
      `Resync to run it again, or go on without it: kubectl annotate --overwrite ${status} ${ANNOTATION.skipHooks}=${id}`;
    const deletion = { saved: this.#deleteHooks, advice };
    return new HookRun({ ...this.#parts(), ...options, ...deletion, settings: this.#settings }, desired, call);
  }

  async withhold(desired: DesiredSet, order: Order): Promise<Withheld> {
    return order.size === 0 ? new Map() : this.#appliedVersions(desired);
  }

  /** For each object that has changed, the version that was applied, if that can still be had. */
  async #appliedVersions(desired: DesiredSet): Promise<Withheld> {
    const { record, progress } = this.#store.state;
    const changes = [...desired.values()].filter((it) => this.#isChange(it));
    const hasForgotten =
      this.desired.size === 0 && changes.length > 0 && record.ledger.size > desired.size - changes.length;
    const ids = hasForgotten
      ? [...new Set([record.enforcedCommit, progress.revision])].filter((id) => id !== undefined)
      : [];
    const former = await Promise.all(ids.map((id) => this.#placeEarlier(id).catch(() => undefined)));
    const appliedVersion = ({ key }: Desired): Desired | undefined => {
      const versions = [this.#writer.enforced(key), ...former.map((set) => set?.get(key))];
      const applied = versions.filter((it) => it && this.#writer.wasApplied(it));
      return applied.find((it) => it?.hash === this.set.members.index.get(key)?.hash) ?? applied[0];
    };
    return new Map(changes.map((it) => [it.key, appliedVersion(it)]));
  }

  async enforce(desired: DesiredSet, withheld: Withheld, options: RolloutOptions, call: Call): Promise<Rollout> {
    const [writer, store] = [this.#writer, this.#store];
    writer.applier.preserved.dropIf((key) => {
      const live = this.set.members.index.get(key);
      return !desired.has(key) || (live !== undefined && !live.terminating);
    });
    this.health.hush();
    this.#follow(desired, withheld);
    await noteConfigUsers(this.#parts(), call);
    const end = async (): Promise<void> => {
      if (withheld.size > 0) trimLedger(store.state.record.ledger, desired, writer.withheld);
      await this.#repairApplied(writer.withheld.keys(), call, options.isResync);
      // A repair of an object that has just left Git could otherwise make it appear after the prune has looked.
      await writer.atRest((key) => !desired.has(key));
    };
    const { set, monitor } = this;
    const { targetNamespace } = this.#settings;
    return new ClusterRollout(
      { set, writer, monitor, targetNamespace, scope: store.state.record.scope, end },
      options,
      call,
    );
  }

  async unhealthy(signal: AbortSignal): Promise<ObjectRef[]> {
    return (await this.health.current(signal)).map(({ ref }) => ref);
  }

  hasFailed(keys: readonly string[]): boolean {
    return this.health.hasFailed(keys);
  }

  async prune(plan: () => Promise<PrunePlan>, call: Call): Promise<Outcome[]> {
    const [parts, { redact, inTurn }] = [this.#parts(), this.#writer];
    const outcomes = await prune(
      { ...parts, plan, redact, inTurn, stillUsed: (it) => stillUsed(parts, it, call) },
      call,
    );
    for (const { key } of noLongerScaled(this.desired, outcomes))
      await this.#drift.repair(key, call.priority, "inspect");
    return outcomes;
  }

  /** Lets another sync take the members that the newest commit lacks, although an earlier one may be enforced. */
  giveUpAllBut(declared: { has(key: string): boolean }): void {
    this.#drift.giveUp([...this.desired.keys()].filter((key) => !declared.has(key)));
  }

  /** For when another process has been the writer, and may have moved on. */
  forget(): void {
    this.#writer.enforce(new Map());
    this.#deleteHooks.forget();
  }

  /** Resolves once no repair is writing. The listener has to stop handing out calls. */
  async stopRepairs(): Promise<void> {
    this.#life.abort();
    this.#fights.close();
    this.#drift.close();
    await this.#namespace.close();
    await this.#writer.atRest();
  }

  /** Lets go of all that the process holds for this sync, and leaves the cluster as it is. */
  close(): void {
    this.monitor.close();
    this.forget();
    this.set.members.retain(this.set.setId, []);
  }

  #follow(desired: DesiredSet, withheld: Withheld): void {
    this.#writer.enforce(desired, withheld);
    this.#drift.giveUp([]);
    if (this.#shared.watch && !this.#life.signal.aborted) this.#drift.reapplyOnTime(desired);
    this.health.follow();
  }

  get #settings(): SyncSettings {
    return this.#inForce().settings;
  }

  async #placeEarlier(commitId: string, { settings, renders } = this.#inForce()): Promise<DesiredSet> {
    return this.set.place(settings, (await renders.recall(commitId)).rendered);
  }

  /** Whether Git has something new for the object, as against drift. */
  #isChange(desired: Desired): boolean {
    const step = this.#writer.applier.plan(desired).do;
    const wasApplied =
      this.#writer.wasApplied(desired) || this.set.members.index.get(desired.key)?.hash === desired.hash;
    return step === "update" || (!wasApplied && step !== "nothing" && step !== "ignore");
  }

  /** Writes only versions that have been applied before, and so never runs ahead of a rollout. */
  async #repairApplied(keys: Iterable<string>, call: Call, isResync: boolean): Promise<void> {
    const [writer, { cluster, members }, { targetNamespace, drift }] = [this.#writer, this.set, this.#settings];
    const applied = [...keys]
      .flatMap((key) => writer.enforced(key) ?? [])
      .filter((it) => writer.wasApplied(it) && writer.applier.plan(it).do !== "update")
      .filter((it) => isResync || !writer.isSettled(it));
    const isAbsent = ({ key }: Desired): boolean => drift !== "report" && !members.index.get(key);
    await ensureTargetNamespace(applied, { cluster, targetNamespace, desired: this.desired, isAbsent }, call);
    const force = isResync ? "apply" : undefined;
    await pMap(applied, ({ key }) => this.#drift.repair(key, "normal", force), { concurrency: MOST_IN_FLIGHT });
  }

  #parts(): ConfigUsers & { readonly monitor: Monitor } {
    const { cluster, members, setId } = this.set;
    const [store, { signal }, { applier, desired }] = [this.#store, this.#shared, this.#writer];
    const wake = (): void => this.#listener.onPassDue();
    return { cluster, members, setId, store, signal, applier, desired, monitor: this.monitor, wake };
  }
}
