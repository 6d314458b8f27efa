// Keeps the proof of a sync that later stages or steps go by. While a soak runs it makes no request.

import { isEqual, noop } from "es-toolkit";
import { isRollback, type Controls } from "../applyset/marks.ts";
import { core } from "../kube/api.ts";
import type { Call } from "../kube/client.ts";
import { clusterNowMs } from "../kube/clock.ts";
import { tolerate } from "../kube/errors.ts";
import { only, type Outcome } from "../model/outcome.ts";
import type { PlacedCommit } from "../reconcile/revision.ts";
import { sourcesOf } from "../reconcile/stage-sources.ts";
import { errorsOf, type PassResult } from "../state/pass-result.ts";
import * as proofs from "../state/proof.ts";
import { NO_PROOF, openSpell, type Proof } from "../state/proof.ts";
import type { StatusStore } from "../status/store.ts";
import type { ClusterTarget } from "../target/cluster-target.ts";
import type { Destination } from "./destination.ts";
import type { Manager } from "./manager.ts";
import { outputDigest } from "./output-digest.ts";
import { isOffRef } from "./ref-history.ts";
import { declaredId, type Revisions } from "./revisions.ts";

export interface ProverParts {
  readonly manager: Manager;
  readonly destination: Destination;
  readonly revisions: Revisions;
  readonly store: StatusStore;
  readonly target: ClusterTarget;
  /** Whether this process is the sync's writer, has ended a pass, and may go on writing. */
  readonly isActive: () => boolean;
  /** Whether its newest definition is refused, so that it runs on an earlier one. */
  readonly isObjected: () => boolean;
  readonly wake: () => void;
  readonly onNews: () => void;
}

/** How a commit has come to be applied. */
export interface Entry {
  /** When it was the head of the ref, if that is known. */
  readonly atMs: number | undefined;
  readonly controls: Controls;
}

/** A tick that is later than this shows that the process has stood still. */
const TICK_MS = { every: 1000, latest: 10_000 };
const PROBE_MS = 5000;
/** The watch of another cluster may hang for this long before that is taken for an outage. */
const UNNOTICED_MS = 50_000;

export class Prover {
  readonly #parts: ProverParts;
  readonly #name: string;
  readonly #stopListening: () => void;
  /** Set while it is Healthy and watched. `sureMs` is how far that holds if it turns out that contact has been lost. */
  #watch: { readonly sinceMs: number; sureMs: number; tickMs: number } | undefined;
  #timer: NodeJS.Timeout | undefined;
  #isProbing = false;
  #isClosed = false;

  constructor(parts: ProverParts) {
    this.#parts = parts;
    this.#name = parts.revisions.declared.settings.name;
    this.#stopListening = parts.manager.followers.listen(() => {
      if (parts.isActive() && this.#isOutOfStep) parts.wake();
      else if (this.#proof) this.review();
    });
  }

  get #proof(): Proof | undefined {
    return this.#parts.store.state.progress.proof;
  }

  get #soaks(): readonly number[] {
    return this.#parts.manager.followers.soaksOf(this.#name);
  }

  /** Whether its first follower has come, or its last has gone, since a pass began. */
  get #isOutOfStep(): boolean {
    return this.#soaks.length > 0 !== (this.#proof !== undefined);
  }

  /** A pass begins, also that of a suspended sync. */
  begin(controls: Controls): void {
    if (this.#soaks.length === 0) return this.#set(undefined);
    let proof = this.#proof ?? NO_PROOF;
    const { applied } = proof;
    const { pin } = controls;
    if (applied && isRollback(controls) && pin !== applied.pin && pin !== applied.id) proof = proofs.takenBack(proof);
    if (applied) proof = { ...proof, applied: { ...applied, outdatedMs: this.#outdatedMs(applied, proof) } };
    this.#set(proof);
  }

  /** For a revision that is about to be applied. */
  async admit({ commit, rendered }: PlacedCommit, { atMs, controls }: Entry, call: Call): Promise<void> {
    if (!this.#proof) return;
    const { manager, revisions, store } = this.#parts;
    const { id } = commit;
    const output = await outputDigest(rendered, manager.hashKey, call.signal);
    const last = this.#proof?.applied;
    const isMove = last !== undefined && last.id !== id && controls.pin === undefined;
    const gone = isMove ? await this.#offRef(id, call.signal) : new Set<string>();
    call.signal.throwIfAborted();

    const isOther = last !== undefined && last.output !== output;
    if (isOther) this.#stopWatching(this.#isInTouch ? clusterNowMs() : undefined);
    const proof = proofs.withoutCommits(this.#proof ?? NO_PROOF, gone);
    const known = last?.id === id || controls.pin !== undefined ? proofs.dateOf(proof, id) : undefined;
    const dated = known ?? (atMs === undefined ? 0 : Math.max(atMs, (last?.atMs ?? 0) + 1));
    const sources = sourcesOf(revisions.inForce.renders.ref.parts);
    const next = { id, atMs: dated, output, sources, settings: declaredId(revisions.inForce), pin: controls.pin };
    const outdatedMs = this.#outdatedMs(next.settings === last?.settings ? last : { ...next, outdatedMs: 0 }, proof);
    const admission = { isRollback: isRollback(controls), leastSoakMs: this.#soaks[0] ?? 0, nowMs: clusterNowMs() };
    this.#set(proofs.admitted(proof, { ...next, outdatedMs }, admission));
    // Other processes must know that the last release has been left, and that this one is under way.
    if (last?.output !== output && store.state.record.enforcedCommit !== undefined)
      await store.checkpoint("BeforeFirstWrite", call);
  }

  /** To be called once a pass's result has been noted. */
  passEnded(result: PassResult): void {
    const { rendered, pause, isUnpruned, problems, outcomes } = result;
    const hasChanged = only(outcomes, "created", "updated", "recreated", "adopted", "ran").length > 0;
    const errors = [...problems, ...only(outcomes, "failed").map(({ error }) => error)];
    const isRefused = errors.some(({ retry }) => !retry) || result.failure?.reason === "HookFailed";
    if (hasChanged || isRefused) this.#break();
    this.noteRepairs(outcomes);
    const proof = this.#proof;
    const isClean = errorsOf(result).length === 0 && !this.#parts.isObjected();
    const isWhole = rendered !== undefined && !pause && !isUnpruned && isClean;
    const applied = proof?.applied ?? this.#inherited();
    if (proof && applied) this.#set({ ...proof, applied: isWhole || isRefused ? { ...applied, isWhole } : applied });
    this.review();
    if (this.#isOutOfStep) this.#parts.wake();
  }

  /** Drift that is found after a time in which nobody watched may have been there for all of it. */
  noteRepairs(outcomes: readonly Outcome[]): void {
    if (!this.#watch && only(outcomes, "repaired").length > 0) this.#break();
  }

  /** Takes in the health, the contact and the time as they are now. */
  review(): void {
    clearTimeout(this.#timer);
    if (this.#isClosed) return;
    const [condition, nowMs, before] = [this.#condition(), clusterNowMs(), this.#proof];
    if (this.#watch && (!this.#isInTouch || nowMs - this.#watch.tickMs > TICK_MS.latest)) this.#stopWatching();
    if (condition === "ill") this.#break();
    if (condition === "unwatched") this.#stopWatching(this.#parts.isActive() ? undefined : nowMs);
    if (condition === "well") this.#goOn(nowMs);

    const [open, goalMs] = [openSpell(this.#proof), this.#goalMs];
    if (this.#watch) Object.assign(this.#watch, { sureMs: this.#sureMs(), tickMs: Infinity });
    if (open && goalMs !== undefined) {
      const leftMs = this.#watch ? (proofs.soakEndMs(open, goalMs) ?? Infinity) - nowMs : Infinity;
      if (this.#watch) this.#watch.tickMs = nowMs;
      if (leftMs <= 0) void this.#confirm();
      else this.#timer = setTimeout(() => this.review(), Math.min(leftMs, TICK_MS.every)).unref();
    }
    if (this.#proof !== before) this.#parts.onNews();
  }

  /** Notes how far the soak has come, and that its settings have held until now, for whoever runs the sync next. */
  close(): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    clearTimeout(this.#timer);
    this.#stopListening();
    const untilMs = this.#isInTouch ? clusterNowMs() : undefined;
    this.#stopWatching(untilMs);
    const [proof, next] = [this.#proof, this.#parts.manager.states.settingsOf(this.#name)];
    if (proof?.applied && next && declaredId({ settings: next }) !== proof.applied.settings)
      this.#set({ ...proof, applied: { ...proof.applied, outdatedMs: proof.applied.outdatedMs ?? untilMs } });
  }

  /** The next soak that is to end. */
  get #goalMs(): number | undefined {
    const open = openSpell(this.#proof);
    return open && this.#soaks.find((it) => it > open.healthyMs);
  }

  /** Whether there has been no outage since the watch began. */
  get #isInTouch(): boolean {
    const { manager, destination } = this.#parts;
    const backMs =
      Math.max(manager.destinations.own.inTouchSinceMs, destination.inTouchSinceMs) + clusterNowMs() - Date.now();
    return manager.holder.mayWrite && !destination.outage && backMs <= (this.#watch?.sinceMs ?? Infinity) + 1;
  }

  /** An outage is noticed only some time after it has begun. */
  #sureMs(): number {
    const { manager, destination } = this.#parts;
    return Math.min(manager.holder.held?.renewedMs ?? 0, clusterNowMs() - (destination.remote ? UNNOTICED_MS : 0));
  }

  #condition(): "well" | "ill" | "unwatched" | "unchanged" {
    const { manager, destination, target, store, isActive } = this.#parts;
    const { known, isHushed } = target.health;
    const { drift, readiness } = store.state.progress;
    if (!manager.holder.mayWrite || destination.outage || !known) return "unwatched";
    if (isHushed) return "unchanged";
    if (known.some(({ isUnread }) => !isUnread) || drift.open.length > 0) return "ill";
    if (known.length > 0 || !isActive()) return "unwatched";
    return readiness?.failedCheck === undefined ? "well" : "ill";
  }

  #goOn(nowMs: number): void {
    const { sinceMs } = (this.#watch ??= { sinceMs: nowMs, sureMs: nowMs, tickMs: nowMs });
    const [proof, { id }] = [this.#proof, this.#parts.manager.holder];
    if (!proof) return;
    // What this process saw before any stage asked for it counts too.
    const isFirst = proof.applied?.isUp !== true && proof.spells.length === 0;
    this.#set(proofs.healthy(proof, isFirst ? sinceMs : nowMs, id));
    const open = openSpell(this.#proof);
    if (!this.#proof || !open || this.#goalMs === undefined || (open.watcher === id && open.countedMs >= sinceMs))
      return;
    // A process that was killed has watched for as long as it renewed its Lease.
    const lastMs = open.watcher === id ? 0 : this.#parts.manager.holder.observer.lastRenewalOf(open.watcher ?? "");
    this.#set(proofs.counted(this.#proof, Math.min(lastMs ?? 0, sinceMs), Math.max(sinceMs, open.countedMs), id));
  }

  /** A spell that has outlasted every soak is left as it is, which spares a write. */
  #stopWatching(untilMs = this.#watch?.sureMs): void {
    const proof = this.#proof;
    const isOurs = this.#watch && openSpell(proof)?.watcher === this.#parts.manager.holder.id;
    if (proof && isOurs && this.#goalMs !== undefined) this.#set(proofs.counted(proof, untilMs ?? 0, 0, undefined));
    this.#watch = undefined;
  }

  #break(): void {
    this.#watch = undefined;
    // Guard: a soak starts over when the health breaks.
    if (this.#proof) this.#set(proofs.broken(this.#proof));
  }

  /** A cluster that hangs gives no sign of that to a watch, so the end of a soak takes one answer from it. */
  async #confirm(): Promise<void> {
    if (this.#isProbing) return;
    const { manager, destination, store, onNews } = this.#parts;
    const [watch, askedMs] = [this.#watch, clusterNowMs()];
    const call = { signal: manager.signal, priority: "direct", timeoutMs: PROBE_MS, metadataOnly: true } as const;
    this.#isProbing = true;
    const hasAnswered = await destination.cluster.api
      .get(core("namespaces", "", "default"), call)
      .catch(tolerate(403))
      .then(
        () => true,
        () => false,
      );
    this.#isProbing = false;
    if (this.#isClosed || watch !== this.#watch || !this.#proof) return this.review();
    if (!hasAnswered || !this.#isInTouch) this.#stopWatching();
    else this.#set(proofs.counted(this.#proof, askedMs, askedMs, manager.holder.id));
    this.#timer = setTimeout(() => this.review(), hasAnswered ? 0 : TICK_MS.every).unref();
    await store.checkpoint("BetweenPasses", { signal: manager.signal }).catch(onNews);
  }

  /** Undefined if those are the declared settings. */
  #outdatedMs(
    { settings, outdatedMs }: Pick<proofs.Applied, "settings" | "outdatedMs">,
    proof: Proof,
  ): number | undefined {
    const { revisions, store } = this.#parts;
    if (settings === declaredId(revisions.declared) && !this.#parts.isObjected()) return undefined;
    const { pending = [] } = store.state.progress.promotion ?? {};
    const next = pending[pending.findIndex((it) => it.settings === settings) + 1];
    // Those that a later stage has only just been promoted to were outdated when the next were declared.
    if (outdatedMs === 0 && pending.some((it) => it.settings === settings)) return next?.atMs ?? 0;
    return outdatedMs ?? openSpell(proof)?.countedMs ?? 0;
  }

  /** For a sync whose newer commit was already held back when a stage first asked for it. */
  #inherited(): proofs.Applied | undefined {
    const { revisions, store } = this.#parts;
    const { record, progress } = store.state;
    const id = progress.revision;
    if (!this.#proof || id === undefined || id !== record.enforcedCommit) return undefined;
    const sources = sourcesOf(revisions.declared.renders.ref.parts);
    return { id, atMs: 0, output: "", settings: "", sources, isWhole: true, outdatedMs: 0 };
  }

  async #offRef(head: string, signal: AbortSignal): Promise<Set<string>> {
    const { ref } = this.#parts.revisions.inForce.renders;
    const { applied, spells = [] } = this.#proof ?? {};
    if (!applied || !(await isOffRef(ref, applied.id, head, signal))) return new Set();
    const ids = spells.flatMap(({ commits }) => commits.map(({ id }) => id));
    const answers = await Promise.all(ids.map((id) => isOffRef(ref, id, head, signal).catch(noop)));
    return new Set(ids.filter((_, at) => answers[at]));
  }

  #set(proof: Proof | undefined): void {
    if (!isEqual(proof, this.#proof)) this.#parts.store.dispatch({ type: "ProofChanged", proof });
  }
}
