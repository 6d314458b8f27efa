// Finds the revision that a sync with `promoteFrom` is to be at, and wakes the sync when that may have changed.

import { noop } from "es-toolkit";
import { isRollback, type Controls } from "../applyset/marks.ts";
import { clusterNowMs, onOwnClockMs } from "../kube/clock.ts";
import { SyncError } from "../model/errors.ts";
import { ANNOTATION } from "../model/names.ts";
import type { Revision } from "../model/revision.ts";
import { commitOf } from "../model/source-id.ts";
import { entryAt, shortId } from "../model/source.ts";
import {
  CONFIRMATION_MS,
  presentOf,
  promotionWait,
  settingsAt,
  SETTLING_MS,
  targetOf,
  type Candidate,
  type PromotionFacts,
} from "../reconcile/promotion.ts";
import type { Lead } from "../reconcile/revision.ts";
import { outputOf, recipeOf } from "../settings/output.ts";
import type { SyncSettings } from "../settings/schema.ts";
import type { TrackedRef } from "../source/ref.ts";
import { PROMOTE_NOW, withDeclared, withTaken, type Promotion } from "../state/promotion.ts";
import type { Wait } from "../state/wait.ts";
import type { StatusStore } from "../status/store.ts";
import { abortable, withDeadline } from "../time/waits.ts";
import type { Job } from "../time/work-queue.ts";
import { EarlierStages } from "./earlier-stages.ts";
import type { Manager } from "./manager.ts";
import { isOffRef, listedMs } from "./ref-history.ts";
import { declaredId, type Revisions } from "./revisions.ts";
import { namedSettings } from "./settings-log.ts";

/** The revision that is on its way is rendered this long before its soak ends. */
const RENDER_AHEAD_MS = 10_000;
/** A pin must not wait for Git. */
const PATIENCE_MS = 1500;

export class Promoter {
  readonly #manager: Manager;
  readonly #revisions: Revisions;
  readonly #settings: SyncSettings;
  readonly #ref: TrackedRef;
  readonly #store: StatusStore;
  readonly #wake: () => void;
  readonly #stages: EarlierStages;
  readonly #clock: Job;
  #soaking: { readonly commitId: string; readonly endMs: number; isRendered: boolean } | undefined;
  #stopWatching = noop;

  constructor(manager: Manager, revisions: Revisions, store: StatusStore, wake: () => void) {
    const { settings, renders } = revisions.declared;
    this.#manager = manager;
    this.#revisions = revisions;
    this.#settings = settings;
    this.#ref = renders.ref;
    this.#store = store;
    this.#wake = wake;
    this.#stages = new EarlierStages(manager, settings, renders.ref);
    this.#clock = manager.queue.job(settings.repo, () => this.#tick());
  }

  get isStage(): boolean {
    return Boolean(this.#settings.promoteFrom?.length);
  }

  /** What was promoted last. */
  get taken(): Revision | undefined {
    const { taken } = this.#promotion;
    return taken && this.#revisionOf(taken);
  }

  get #promotion(): Promotion {
    return this.#store.state.progress.promotion ?? {};
  }

  /** Undefined for a sync with no `promoteFrom`. */
  async lead(signal: AbortSignal): Promise<Lead | undefined> {
    if (!this.isStage) {
      this.#set(undefined);
      return undefined;
    }
    const { mark } = this.#manager.states;
    this.#stopWatching();
    this.#soaking = undefined;
    await this.#adopt();
    const { taken, pending } = this.#promotion;
    const isCurrent = !pending && taken?.settings === declaredId(this.#revisions.declared);
    if (taken && isCurrent && taken.id === (await this.#ref.head())) return this.#leadTo(taken);

    // Or its plan would be withdrawn at each restart, and then be announced anew.
    if (this.#store.report.plan) await this.#stages.untilStarted(signal);
    const { facts, hindrance, watched } = await this.#look(signal);
    const target = hindrance ? taken : await this.#target(facts, signal);
    const wait = hindrance ?? promotionWait(facts, target);
    signal.throwIfAborted();
    if (wait) this.#stopWatching = this.#manager.states.watch(watched, mark, this.#wake);
    const isProvisional = facts.stages.some(({ progress }) => !progress);
    return { ...this.#leadTo(target, wait && this.#timed(wait)), isProvisional };
  }

  /** New settings are dated when they come, also while the sync is pinned or suspended, or its cluster is lost. */
  async noteSettings(signal: AbortSignal): Promise<void> {
    const { taken, pending } = this.#promotion;
    if (!this.isStage || !taken || (pending?.at(-1) ?? taken).settings === declaredId(this.#revisions.declared)) return;
    const noting = withDeadline({ signal, timeoutMs: PATIENCE_MS }, (stop) => abortable(this.#look(stop), stop));
    await noting.catch(() => signal.throwIfAborted());
  }

  /** What a person's request stands for. Throws if it cannot be met. */
  async resolve(request: string, signal: AbortSignal): Promise<Lead & { readonly revision: Revision }> {
    const { name, step } = this.#settings;
    const [ref, refuse] = [this.#ref, (why: string): SyncError => new SyncError("PromotionRefused", why)];
    const advice = `To hold it at that commit, run "setpoint pin ${name} ${request}".`;
    if (!this.isStage && !step) throw refuse(`${name} has neither "promoteFrom" nor "step".`);
    if (request !== PROMOTE_NOW && !ref.isId(request))
      throw refuse(`The annotation ${ANNOTATION.promote} must be a commit id or "${PROMOTE_NOW}".`);
    if (!this.#settings.schedule) await ref.poll(performance.now());
    const given =
      request === PROMOTE_NOW ? undefined : await ref.expand(await this.#stages.wholeId(request), ref.polledMs);
    if (given !== undefined) await ref.source.open(given, signal);
    if (!this.isStage) {
      const commit = await ref.head();
      if ((given ?? commit) !== commit) throw refuse(`A rollout in steps takes only the head of its ref. ${advice}`);
      return { revision: { commit }, atMs: listedMs(ref), isForced: true };
    }

    const facts = await this.facts();
    const found = given === undefined ? presentOf(facts) : { id: given, atMs: await this.dateOf(given) };
    const stages = facts.stages.map((it) => it.name).join(", ");
    if (!found) throw refuse(`There is no revision of this sync's ref in ${stages} to take. Name the commit.`);
    const { taken } = facts.promotion;
    const isOlder =
      taken &&
      ![taken.id, facts.head].includes(found.id) &&
      (found.atMs === undefined
        ? await ref.source.isAncestor?.(commitOf(found.id), commitOf(taken.id), signal)
        : found.atMs <= taken.atMs);
    if (isOlder) {
      const back = `To go back, run "setpoint rollback ${name} --to ${found.id}".`;
      throw refuse(`${shortId(found.id)} is older than ${shortId(taken.id)}, which ${name} has. ${back}`);
    }
    const commit = { id: found.id, atMs: found.atMs ?? (await this.#lastDeclaredMs(found.id, facts, signal)) };
    const revision = this.#revisionOf({ ...commit, settings: settingsAt(commit, facts).at(-1)?.settings });
    return { revision, atMs: found.atMs ?? clusterNowMs(), isForced: true };
  }

  /** For a commit with no date: when the last of the waiting settings came that it has. Throws if that is not known. */
  async #lastDeclaredMs(id: string, { promotion }: PromotionFacts, signal: AbortSignal): Promise<number> {
    const { pending = [] } = promotion;
    const own = pending.findLast((it) => it.id === id);
    if (own) return own.atMs;
    const leadsTo = async (base: string, tip: string): Promise<boolean | undefined> =>
      this.#ref.source.isAncestor?.(commitOf(base), commitOf(tip), signal);
    for (const declared of pending.toReversed()) {
      const hasThem = await leadsTo(declared.id, id);
      if (hasThem) return declared.atMs;
      if (hasThem === undefined && !(await leadsTo(id, declared.id))) {
        const advice = `Run "setpoint pin ${this.#settings.name} ${id}" with --settings.`;
        throw new SyncError("PromotionRefused", `It is not known which settings go with ${shortId(id)}. ${advice}`);
      }
    }
    return 0;
  }

  /** When the commit was the head of the ref, if that is known. */
  dateOf(id: string): Promise<number | undefined> {
    return this.#stages.dateOf(id);
  }

  /** How things stand, with nothing written. */
  async facts(): Promise<PromotionFacts> {
    const read = await this.#stages.read();
    const nowMs = clusterNowMs();
    const declared = { id: read.head, atMs: nowMs, settings: declaredId(this.#revisions.declared) };
    const promotion = this.#isDated ? withDeclared(this.#promotion, declared) : {};
    const settlingMs = this.#manager.watch ? SETTLING_MS : 0;
    return { ...read, promotion, offRef: await this.#stages.withdrawn(), settlingMs, nowMs };
  }

  /** A revision is let in. One that a pin brings counts only if it is a step forward. Gives its date, if it counts. */
  async admit(id: string, recipe: string, ledMs: number | undefined, controls: Controls): Promise<number | undefined> {
    const { pin } = controls;
    if (!this.isStage || isRollback(controls)) return undefined;
    const settings = declaredId(this.#revisions.inForce);
    const { taken } = this.#promotion;
    const atMs = pin === undefined ? ledMs : await this.#stages.dateOf(id);
    if (atMs === undefined || (pin !== undefined && atMs <= (taken?.atMs ?? 0) && id !== taken?.id)) return undefined;
    const dated = id === taken?.id ? taken.atMs : Math.max(atMs, taken?.atMs ?? 0);
    this.#set(withTaken(this.#promotion, { id, atMs: dated, settings, recipe }));
    return dated;
  }

  /** A render that began sooner would have taken the place of the pass's own. */
  passEnded(): void {
    if (this.#soaking) this.#clock.add("soon");
  }

  close(): void {
    this.#stopWatching();
    void this.#clock.close();
  }

  /** The first settings of a sync have a commit to wait for only if Git declares them. */
  get #isDated(): boolean {
    const { type = "file" } = this.#manager.fleet().originOf(this.#settings.name) ?? {};
    return this.#promotion.taken !== undefined || type !== "file";
  }

  /** A sync that has been running without `promoteFrom` stays where it is until something newer has soaked. */
  async #adopt(): Promise<void> {
    const { enforcedCommit: id } = this.#store.state.record;
    if (this.#promotion.taken || id === undefined) return;
    const last = (await this.#store.recipes.last()) ?? recipeOf(outputOf(this.#settings));
    const atMs = (await this.#stages.dateOf(id)) ?? clusterNowMs();
    this.#set({ taken: { id, atMs, settings: recipeOf(last.output).id, recipe: last.id } });
  }

  /** Puts new settings on record, once those that came with them can have reached the earlier stages. */
  async #look(signal: AbortSignal): Promise<{ facts: PromotionFacts; hindrance: Wait | undefined; watched: string[] }> {
    const facts = await this.facts();
    const isNew = facts.promotion.pending?.at(-1)?.settings !== this.#promotion.pending?.at(-1)?.settings;
    const { wait, watched } = await this.#stages.hindrance(facts.head, isNew);
    if (isNew && !wait && facts.promotion.taken && facts.promotion.pending) {
      const named = namedSettings({ ...this.#store.state.progress, promotion: facts.promotion });
      await this.#store.recipes.setAside([recipeOf(outputOf(this.#settings))], named, { signal });
    }
    signal.throwIfAborted();
    if (isNew && !wait) this.#set(facts.promotion);
    return { facts, hindrance: wait, watched };
  }

  async #target(facts: PromotionFacts, signal: AbortSignal): Promise<Candidate | undefined> {
    const { head, promotion } = facts;
    for (const offRef = new Set(facts.offRef); ;) {
      const target = targetOf({ ...facts, offRef });
      if (!target || [head, promotion.taken?.id].includes(target.id)) return target;
      if (await this.#mayTake(target, head, signal)) return target;
      offRef.add(target.id);
    }
  }

  async #mayTake({ id, atMs }: Candidate, head: string, signal: AbortSignal): Promise<boolean> {
    const { schedule, path } = this.#settings;
    if ((schedule && atMs > listedMs(this.#ref)) || (await isOffRef(this.#ref, id, head, signal))) return false;
    // A new stage's folder may be newer than what has soaked.
    return (
      !!this.#promotion.taken || !!(await entryAt(await this.#ref.source.open(id, signal), path.replace(/^\.$/, "")))
    );
  }

  #leadTo(target: Candidate | undefined, wait?: Wait): Lead {
    return { revision: target && this.#revisionOf(target), atMs: target?.atMs, wait };
  }

  #revisionOf({ id: commit, settings }: Candidate): Revision {
    const { taken } = this.#promotion;
    if (settings === undefined || settings === declaredId(this.#revisions.declared)) return { commit };
    return { commit, settings: settings === taken?.settings ? taken.recipe : settings };
  }

  #timed(wait: Wait): Wait {
    const { untilMs = Infinity, awaited } = wait;
    if (untilMs === Infinity || !awaited) return wait;
    this.#soaking = { commitId: awaited.revision, endMs: untilMs, isRendered: false };
    return { ...wait, untilMs: onOwnClockMs(untilMs) };
  }

  /** The earlier stage tells when its soak has ended. This is for the render before that, and for when no word comes. */
  #tick(): void {
    const soaking = this.#soaking;
    if (!soaking) return;
    const { commitId, endMs } = soaking;
    const { pending, taken } = this.#promotion;
    const leftMs = endMs - clusterNowMs();
    if (leftMs > RENDER_AHEAD_MS) return this.#clock.addAfter(leftMs - RENDER_AHEAD_MS, "soon");
    if (!soaking.isRendered && commitId !== taken?.id && this.#settings.dependsOn.length === 0)
      this.#revisions.declared.renders.tryLoad(commitId).catch(noop);
    soaking.isRendered = true;
    const dueMs = leftMs + (pending?.some(({ atMs }) => atMs + SETTLING_MS === endMs) ? 0 : CONFIRMATION_MS);
    if (dueMs > 0) this.#clock.addAfter(dueMs, "soon");
    else this.#wake();
  }

  #set(promotion: Promotion | undefined): void {
    if (promotion !== this.#store.state.progress.promotion)
      this.#store.dispatch({ type: "PromotionChanged", promotion });
  }
}
