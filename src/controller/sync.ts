import { compact, noop } from "es-toolkit";
import {
  isAutoRollback,
  isRollback,
  isSuspended,
  markedScope,
  passingPinOf,
  pinOf,
  pinPartOf,
  promotedMark,
} from "../applyset/marks.ts";
import { Parent } from "../applyset/parent.ts";
import type { KnownSync } from "../applyset/parents.ts";
import { Inquiry } from "../claims/inquiry.ts";
import { Publisher } from "../claims/publisher.ts";
import { nameOf } from "../kube/api.ts";
import type { Call } from "../kube/client.ts";
import type { Priority } from "../kube/throttle.ts";
import { asSyncError, SyncError } from "../model/errors.ts";
import type { Rendered } from "../model/manifest.ts";
import { only, type Outcome } from "../model/outcome.ts";
import type { Lag, Revision } from "../model/revision.ts";
import { tenancyOf } from "../model/tenancy.ts";
import type { PublishedState } from "../reconcile/depends-on.ts";
import { reconcile, type PassRequest, type Seams } from "../reconcile/reconcile.ts";
import { showIfOvertaken, timeoutMsOf } from "../reconcile/waits.ts";
import type { Renders } from "../render/renders.ts";
import { syncsIn } from "../settings/order.ts";
import { definitionOf } from "../settings/restore.ts";
import type { SyncSettings } from "../settings/schema.ts";
import { overallHealth, type HealthReading } from "../state/health.ts";
import { NO_WORK, type PassResult } from "../state/pass-result.ts";
import type { Plan } from "../state/plan.ts";
import { takenRevision } from "../state/promotion.ts";
import type { Observation } from "../state/reducer.ts";
import type { PendingPlan } from "../state/report.ts";
import { StatusStore, type ReportChange } from "../status/store.ts";
import { ClusterTarget } from "../target/cluster-target.ts";
import { abortable, within } from "../time/waits.ts";
import { Admission } from "./admission.ts";
import { ApprovalGate } from "./approval.ts";
import { Attachment } from "./attachment.ts";
import { AutoRollback } from "./auto-rollback.ts";
import type { Destination } from "./destination.ts";
import { forgesOf } from "./forges.ts";
import { Gates } from "./gates.ts";
import { reviewLeftClusters } from "./left-clusters.ts";
import type { Manager } from "./manager.ts";
import { outputDigest } from "./output-digest.ts";
import { PinEnding, rollbackError } from "./passing-pin.ts";
import { Prover } from "./prover.ts";
import { Readiness } from "./readiness.ts";
import { Rivalry } from "./rivalry.ts";
import { forgetIfEmpty } from "./succession.ts";
import { lagOf } from "./pin-lag.ts";
import { Revisions } from "./revisions.ts";
import { declarerOf, SettingsLog } from "./settings-log.ts";
import { publishedState } from "./sync-states.ts";

/** What has happened to a sync, that its controller has to answer. */
export type SyncChange =
  /** Someone has steered it, or it has become the status's writer or ceased to be. */
  | "controlsChanged"
  | "inputChanged"
  | "passDue"
  | "repairFailed"
  | "newsToSave"
  /** Such as one more pod that is up. */
  | "detailToSave";

export interface PassOptions extends Pick<PassRequest, "deadlineMs" | "onChoice" | "onProgress"> {
  readonly signal: AbortSignal;
  readonly priority: Priority | undefined;
  /** Set for a retry: Git is asked again if it has been failing since this time. */
  readonly failedMs: number | undefined;
  /** Keeps a wait out of the status for as long as it may be over before anyone could read it. */
  readonly isTooBrief: (result: PassResult) => boolean;
}

/** Says what a pass would do at this commit. */
export type Planner = (manager: Manager, sync: Sync, commitId: string, signal: AbortSignal) => Promise<Plan>;

const SHOW_UP_AFTER_MS = 5000;
/** A commit that takes longer than this to look at is taken for a change. */
const LONGEST_LOOK_MS = { fetch: 10_000, render: 500 };

/** One sync's source, target and state, wired to `reconcile`. When it runs is for its controller to say. */
export class Sync {
  /** As declared, like `renders`. A pin may put others in force. */
  readonly settings: SyncSettings;
  readonly revisions: Revisions;
  readonly parent: Parent;
  readonly store: StatusStore;
  readonly renders: Renders;
  readonly destination: Destination;
  readonly target: ClusterTarget;
  readonly autoRollback: AutoRollback;
  readonly gates: Gates;
  /** What is wrong with the sync's newest definition, while it runs on an earlier one. It is reported as an error. */
  objection: SyncError | undefined;
  readonly #manager: Manager;
  readonly #tell: (change: SyncChange) => void;
  readonly #attachment: Attachment;
  readonly #inquiry: Inquiry;
  readonly #admission: Admission;
  readonly #pinEnding: PinEnding;
  readonly #prover: Prover;
  readonly #readiness: Readiness;
  readonly #rivalry: Rivalry;
  readonly #leaveBoard: () => void;
  readonly #life = new AbortController();
  /** The syncs that have handed members over since the last pass. */
  readonly #givers = new Set<string>();
  /** Those that no status has told of yet. */
  readonly #repairs: Outcome[] = [];
  /** What the cluster has from before a restart may be far out of date, so it counts only once a pass has ended. */
  #role: "starting" | "writer" | "elsewhere" = "starting";
  #hasReadStatus = false;
  #hasStanding = false;
  #leftOut: Rendered["leftOut"];
  /** The last commit that was let in. It `isComplete` if it got as far as its prune. */
  #last: { readonly rendered: Rendered | undefined; readonly isComplete: boolean } | undefined;

  constructor(manager: Manager, settings: SyncSettings, planner: Planner, tell: (change: SyncChange) => void) {
    const { namespace, board, audience, states, destinations } = manager;
    const attachment = new Attachment(settings.name, destinations.hold(settings), () => tell("controlsChanged"));
    const { cluster, queue } = (this.destination = attachment.destination);
    this.#attachment = attachment;
    this.#manager = manager;
    this.settings = settings;
    this.#tell = tell;
    this.#rivalry = new Rivalry(settings, manager.otherControllerOf, () => tell("controlsChanged"));
    const parent = (this.parent = new Parent(settings.name, manager, (haveControlsChanged) => {
      if (this.#hasReadStatus) tell(haveControlsChanged ? "controlsChanged" : "newsToSave");
    }));
    const onChange = (change: ReportChange): void => {
      audience.onChange(change);
      if (this.#role === "writer") states.changed(settings.name);
    };
    const store = (this.store = new StatusStore(parent, settings, { ...audience, onChange }, attachment));
    const revisions = (this.revisions = new Revisions(manager, store.recipes, settings, (it) =>
      manager.rendersOf(
        it,
        () => store.state.record,
        () => tell("inputChanged"),
      ),
    ));
    const renders = (this.renders = revisions.declared.renders);
    const askOwner: typeof board.askOwner = async (...args) => {
      const other = await board.askOwner(...args);
      if (other.answer === "yields" && other.sync !== undefined) this.#givers.add(other.sync);
      return other;
    };
    const target = (this.target = new ClusterTarget(
      settings,
      this.destination,
      { store, inForce: () => revisions.inForce, withLastGood: revisions.usingLast, askOwner },
      {
        repairCall: () =>
          this.mustNotWrite || this.#life.signal.aborted ? undefined : this.#memberCall(this.#life.signal),
        onRepair: (outcome) => this.#noteRepair(outcome),
        onPassDue: () => tell("passDue"),
        onStaleChange: () => this.#last?.isComplete && tell("passDue"),
        onHealthChange: () => this.#noteHealth(),
      },
    ));
    this.#inquiry = new Inquiry(board, renders.ref, manager.watch ? () => tell("passDue") : undefined);
    this.#readiness = new Readiness({
      settings,
      monitor: target.monitor,
      discovery: cluster.discovery,
      fleet: manager.fleet,
      states,
      onChange: () => this.#noteChecks(),
    });
    const approval = new ApprovalGate({
      settings,
      inForce: () => revisions.inForce.settings,
      plan: (commitId, signal) => planner(manager, this, commitId, signal),
      outputOf: (rendered, signal) => outputDigest(rendered, manager.hashKey, signal),
      onApproved: (id, revision) => store.dispatch({ type: "Approved", of: "plan", id, revision }),
    });
    this.autoRollback = new AutoRollback(manager, settings, store, target, this.destination);
    const parts = { manager, destination: this.destination, revisions, store, wake: () => tell("passDue") };
    this.gates = new Gates({ ...parts, monitor: target.monitor });
    const isActive = (): boolean => this.#role === "writer" && !this.mustNotWrite;
    const isObjected = (): boolean => this.objection !== undefined;
    this.#prover = new Prover({ ...parts, target, isActive, isObjected, onNews: () => tell("newsToSave") });
    const deciders = {
      approval,
      rivalry: this.#rivalry,
      gates: this.gates,
      autoRollback: this.autoRollback,
      prover: this.#prover,
    };
    this.#admission = new Admission({ ...parts, ...deciders, heir: this });
    this.#pinEnding = new PinEnding(manager, revisions, this.gates.promoter, store, parts.wake);
    const status = async (): Promise<Pick<KnownSync, "controls" | "scope">> => {
      await parent.ready().catch(noop);
      const taken = takenRevision(store.state.progress.promotion);
      const promoted = taken ? promotedMark(taken) : parent.controls.promoted;
      return { controls: { ...parent.controls, promoted }, scope: markedScope(parent.stored) };
    };
    this.#leaveBoard = board.add(
      new Publisher({
        settings,
        renders,
        discovery: cluster.discovery,
        namespace,
        queue,
        status,
        target,
        withPinned: revisions.using,
      }),
    );
  }

  get isSuspended(): boolean {
    return this.settings.suspend === true || isSuspended(this.parent.controls);
  }

  get mustNotWrite(): boolean {
    return this.isSuspended || this.#rivalry.wait !== undefined || this.#attachment.obstacle !== undefined;
  }

  /** What the syncs that depend on it are shown. Undefined while another process is its writer. */
  get published(): PublishedState | undefined {
    const { name, dependsOn } = this.settings;
    if (this.#role === "elsewhere") return undefined;
    return publishedState(
      name,
      this.#role === "writer" ? this.store.report : undefined,
      this.renders.ref.polledMs,
      syncsIn(dependsOn),
    );
  }

  /** From becoming the status's writer to saving it. Undefined when suspended. Throws when aborted, or if either of those fails. */
  async pass(options: PassOptions): Promise<PassResult | undefined> {
    let result: PassResult | undefined;
    this.gates.passBegun();
    try {
      return (result = await this.#pass(options));
    } finally {
      this.gates.passEnded(result);
    }
  }

  async #pass(options: PassOptions): Promise<PassResult | undefined> {
    const { signal, priority, failedMs } = options;
    const { parent, store, renders, target, revisions, gates } = this;
    await this.#becomeWriter(signal);
    const declarer = this.settings.lineage ? undefined : declarerOf(this.#manager, this.settings.name);
    const definition = declarer && definitionOf(this.settings.name, this.#manager.fleet().settings);
    store.dispatch({ type: "DefinerSeen", definedBy: declarer?.name, definition: definition && nameOf(definition) });
    this.#prover.begin(parent.controls);
    await gates.promoter.noteSettings(signal);
    // Entering its cluster ends the outage of a sync that is known to be suspended, since no pass follows that would.
    if (this.isSuspended) this.#noteSuspension();
    const obstacle = await this.#attachment.enter(store, signal);
    if (obstacle) return this.#standBy(obstacle, options);
    if (this.isSuspended) return this.#rest(options);

    const asked = parent.controls;
    const { lastResync, lastRefresh } = store.state.progress;
    const resync = asked.resync === lastResync ? undefined : asked.resync;
    const isAsked = resync !== undefined || (asked.refresh !== undefined && asked.refresh !== lastRefresh);
    const pollMs = isAsked ? performance.now() : renders.ref.isFailing ? failedMs : undefined;
    if (pollMs !== undefined) await abortable(renders.ref.poll(pollMs), signal);
    this.autoRollback.begin(asked.pin !== undefined);
    const forced = await gates.takeRequest(asked, signal);
    await this.#pinEnding.review({ ...asked, ...pinPartOf(parent.controls) }, signal);

    const controls = { ...asked, ...pinPartOf(parent.controls) };
    const pin = pinOf(controls);
    const led = pin ? undefined : (forced ?? (await abortable(gates.promoter.lead(signal).catch(asSyncError), signal)));
    const [lead, unled] = led instanceof SyncError ? [undefined, led] : [led, undefined];
    const followed = pin ?? (unled ? gates.promoter.taken : lead?.revision);
    const unavailable = (await revisions.follow(followed, signal).catch(asSyncError)) ?? unled;
    const log = new SettingsLog(this.#manager, store, revisions.inForce, controls);
    if (controls.approval !== undefined && controls.approval === store.report.withheld?.id) {
      store.dispatch({ type: "Approved", of: "manifests", id: controls.approval });
      store.dispatch({ type: "ManifestsLetIn" });
    }

    const call = { ...this.#memberCall(signal), priority };
    const trigger = { resync, skip: controls.skipHooks, isRollback: isRollback(controls) };
    let plan: PendingPlan | undefined;
    const onChoice: PassRequest["onChoice"] = (wait, rendered) => {
      // From the moment that something else is on its way, a commit that goes back to the last one is a change too.
      if (rendered && this.#last && rendered !== this.#last.rendered) this.#last = { ...this.#last, isComplete: false };
      plan = wait?.plan;
      store.dispatch({ type: "Planned", plan });
      options.onChoice?.(wait, rendered);
    };
    // A new sync shows up in the cluster even while its first fetch drags on.
    const showUp = setTimeout(
      () => void (parent.stored ?? store.checkpoint("WhileWaiting", call).catch(noop)),
      SHOW_UP_AFTER_MS,
    );
    const isUnattended = isAutoRollback(controls);
    const request = { ...options, trigger, approval: controls.approval, pin, isUnattended, onChoice };
    const course = { controls, lead, isAsked, isResync: resync !== undefined, enforced: this.#last?.rendered };
    const leaver = { manager: this.#manager, sync: this.settings.name, store };
    const seams: Seams = {
      target,
      store,
      askOthers: this.#inquiry.ask,
      reviewLeft: (...args) => reviewLeftClusters(leaver, ...args),
      ...this.#admission.seamsOf(course, log, this.#memberCall(signal)),
      ...(unavailable && { policy: () => Promise.reject(unavailable) }),
    };
    const passed = await reconcile(revisions.inForce.settings, seams, request, call).finally(() =>
      clearTimeout(showUp),
    );
    if (passed.failure && !unavailable && !log.tried) await log.refuse(passed.commit?.id);
    const result = { ...passed, changedSettings: log.tried?.changed, passedOver: gates.takePassed(passed) };
    const lag = pin && (await abortable(this.#lag(result.commit?.id ?? pin.commit, pin), signal));

    const { rendered, failure, pause, isUnpruned } = result;
    if (pause?.when !== "before") this.#last = { rendered, isComplete: !failure && !pause && !isUnpruned };
    store.dispatch({ type: "Planned", plan });
    const isNewestLetIn = !result.newer || (lead?.wait === result.newer.wait && !lead.isProvisional);
    // Guard: the approval of a plan ends once it is used, or another plan has taken its place.
    if (plan || (rendered && isNewestLetIn)) store.spendPlanApproval(controls);
    const hasBeenForced = lead?.isForced && result.commit && !failure?.retry;
    if (hasBeenForced) store.spendPromotion(controls);
    // The commits behind a pin or a wait may have manifests that this one lacks.
    if (rendered && !rendered.withheld && controls.pin === undefined && !result.newer)
      store.dispatch({ type: "ManifestsLetIn" });
    if (rendered && !pause && only(result.outcomes, "failed").length === 0)
      await this.#readiness.follow(rendered.manifests, signal);
    await target.health.settle(pause?.wait, signal);
    if (target.health.hasAwaitedChanged) this.#tell("passDue");
    if (!isAsked && options.isTooBrief(result)) return result;

    const head = this.#manager.watch && !pin ? await renders.ref.head().catch(noop) : undefined;
    const seen = this.#observation(result.outcomes);
    const [{ lineage }, readiness] = [this.settings, this.#readiness.now];
    this.#leftOut = rendered ? rendered.leftOut : this.#leftOut;
    const interpreted = { lineage, leftOut: this.#leftOut, readiness };
    this.autoRollback.judge(result);
    const ofPin = compact([...rollbackError(controls, store.report.release), this.#pinEnding.problem]);
    const objections = compact([...ofPin, this.objection]);
    const forges = forgesOf(revisions.inForce.renders.ref.parts, this.#manager.fleet().settings);
    store.dispatch({ type: "PassEnded", result, controls, objections, lag, forges, ...interpreted, ...seen });
    if (head && !lead) showIfOvertaken(store, head, renders.ref.heardMs);
    this.#setRole("writer");
    this.#prover.passEnded({ ...result, outcomes: seen.outcomes });
    await store.checkpoint("AfterPass", { signal: this.#manager.signal, priority });
    if (parent.controls.pin !== controls.pin || this.#pinEnding.isReviewDue || hasBeenForced) this.#tell("passDue");
    for (const giver of this.#givers)
      if (this.#givers.delete(giver)) await forgetIfEmpty(this.#manager, giver, this.destination, { signal });
    return { ...result, problems: [...result.problems, ...ofPin], outcomes: seen.outcomes };
  }

  /** Whether the polled commit renders to just what the last pass applied, so that only `revision` has to move. */
  async rendersAlike(): Promise<boolean> {
    const [{ parent }, { renders }] = [this, this.revisions.inForce];
    const [last, { progress }] = [this.#last, this.store.state];
    if (!last?.isComplete || progress.errors.length > 0 || progress.waiting || passingPinOf(parent.controls))
      return false;
    if (this.gates.promoter.isStage && parent.controls.pin === undefined) return false;
    const look = async (): Promise<boolean> => {
      const commitId = await renders.ref.head(parent.controls.pin);
      const snapshot = await within(LONGEST_LOOK_MS.fetch, renders.ref.source.open(commitId, this.#manager.signal));
      const loaded = snapshot && (await within(LONGEST_LOOK_MS.render, renders.tryLoad(commitId)));
      return loaded?.rendered === last.rendered;
    };
    return look().catch(() => false);
  }

  /** Saves what has happened since the last pass, and puts right a status ConfigMap that was edited or deleted. */
  async save(priority?: Priority): Promise<void> {
    if (this.target.desired.size > 0 && !this.#isRollbackDue)
      this.store.dispatch({ type: "Observed", ...this.#observation([]) });
    this.#prover.review();
    await this.store.checkpoint("BetweenPasses", { signal: this.#manager.signal, priority });
  }

  /** Stops repairing, asking and publishing. Resolves once no repair is writing. */
  stop(): Promise<void> {
    this.#life.abort();
    this.#prover.close();
    this.gates.close();
    this.#leaveBoard();
    this.#rivalry.close();
    this.#inquiry.close();
    return this.target.stopRepairs();
  }

  /** Lets go of all that the process holds for it, and leaves the cluster as it is. No pass or repair may be running. */
  close(): void {
    for (const part of [this.target, this.parent, this.revisions, this.#attachment]) part.close();
  }

  #lag(commitId: string, pin: Revision): Promise<Lag> {
    const { progress } = this.store.state;
    const known = progress.pin === pin.commit ? progress.ahead : undefined;
    const onLate = (): void => (this.#manager.watch ? this.#tell("passDue") : undefined);
    return lagOf(this.revisions, { commitId, known, onLate, signal: this.#life.signal });
  }

  async #becomeWriter(signal: AbortSignal): Promise<void> {
    try {
      await this.parent.ready();
      this.#hasReadStatus = true;
      if (!(await this.store.open({ signal }))) return;
    } catch (error) {
      if (!signal.aborted) this.#setRole("elsewhere");
      throw error;
    }
    // Another writer may have moved on from the commit that we last enforced.
    this.target.forget();
    this.#last = undefined;
    this.#setRole("starting");
    this.store.dispatch({ type: "BecameWriter", tenancy: tenancyOf(this.settings) });
  }

  /** Says why its cluster cannot be used. */
  async #standBy(error: SyncError, { priority }: PassOptions): Promise<PassResult | undefined> {
    const [{ controls }, { isSuspended: isResting }] = [this.parent, this];
    this.#inquiry.close();
    if (this.#last) this.#last = { ...this.#last, isComplete: false };
    if (isResting) this.#noteSuspension();
    this.store.dispatch({ type: "ClusterUnusable", error, controls, isSuspended: isResting });
    this.#prover.review();
    this.#setRole("writer");
    await this.store.checkpoint("AfterPass", { signal: this.#manager.signal, priority });
    return isResting ? undefined : { ...NO_WORK, failure: error };
  }

  #noteSuspension(): void {
    const { suspend, lineage } = this.settings;
    this.store.dispatch({
      type: "Suspended",
      controls: this.parent.controls,
      isDeclared: suspend || undefined,
      lineage,
    });
  }

  /** A suspended sync writes no member, and still tells their health. */
  async #rest({ signal, priority }: PassOptions): Promise<undefined> {
    this.#inquiry.close();
    this.#noteSuspension();
    this.#setRole("writer");
    await this.save(priority);
    if (!this.#manager.watch) return undefined;
    await abortable(this.target.followLastGood({ signal }), signal).catch(() => signal.throwIfAborted());
    await this.target.health.settle(undefined, signal);
    await this.save(priority);
    return undefined;
  }

  #setRole(role: "starting" | "writer" | "elsewhere"): void {
    if (role === this.#role) return;
    this.#role = role;
    this.#manager.states.changed(this.settings.name);
  }

  #observation(ofPass: readonly Outcome[]): Observation {
    const { standing } = this.target;
    this.#hasStanding = standing.length > 0;
    return { standing, outcomes: [...this.#repairs.splice(0), ...ofPass], health: this.#health() };
  }

  #health(): HealthReading | undefined {
    const { health } = this.target;
    if (this.#attachment.obstacle) return undefined;
    if (!health.known || (health.isHushed && this.store.state.progress.activity !== "syncing")) return undefined;
    return { all: health.known, isFinal: health.hasFailed(), timeoutMs: timeoutMsOf(this.settings) };
  }

  /** The pass that acts on it also tells of the ill health, so that people hear of both at once. */
  get #isRollbackDue(): boolean {
    return this.autoRollback.hasJustFailed() && !this.mustNotWrite;
  }

  #noteHealth(): void {
    this.#prover.review();
    if (this.target.health.hasAwaitedChanged || this.#isRollbackDue) return this.#tell("passDue");
    const [health, { progress }] = [this.#health(), this.store.state];
    if (!health || overallHealth(health.all, progress) === progress.health) return this.#tell("detailToSave");
    // Dependents go by the state in memory, and need not wait for it to be saved.
    this.store.dispatch({ type: "Observed", standing: undefined, outcomes: [], health });
    this.#tell("newsToSave");
  }

  #noteChecks(): void {
    // A pass that is applying says so itself, when it ends.
    if (this.target.health.isHushed) return;
    this.store.dispatch({ type: "ReadinessChanged", readiness: this.#readiness.now });
    this.#prover.review();
    this.#tell("newsToSave");
  }

  #noteRepair(outcome: Outcome): void {
    if (outcome.action === "failed") return this.#tell("repairFailed");
    if (outcome.action === "repaired") this.#repairs.push(outcome);
    this.#prover.noteRepairs([outcome]);
    // One that is as it should be may have been listed as drifted or ignored until now.
    const isRoutine = outcome.action === "unchanged" || outcome.action === "updated";
    if (!isRoutine || this.#hasStanding) this.#tell("newsToSave");
  }

  #memberCall(signal: AbortSignal): Call {
    return { signal, fence: this.#fence };
  }

  readonly #fence = (): void => {
    this.parent.fence();
    const { obstacle } = this.#attachment;
    if (obstacle) throw obstacle;
    if (this.isSuspended) throw new SyncError("WriterBusy", "the sync has been suspended.", { retry: true });
    if (this.#rivalry.wait) throw new SyncError("WriterBusy", this.#rivalry.wait.message, { retry: true });
  };
}
