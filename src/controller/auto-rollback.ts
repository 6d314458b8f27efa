// `onFailure: rollback`: a release that fails gets the pin that `setpoint rollback --until-change` would set.

import { noop, omit } from "es-toolkit";
import type { Call } from "../kube/client.ts";
import type { Unhealthy } from "../model/health.ts";
import type { PlacedCommit } from "../reconcile/revision.ts";
import { timeoutMsOf } from "../reconcile/waits.ts";
import type { SyncSettings } from "../settings/schema.ts";
import type { PassResult } from "../state/pass-result.ts";
import type { Release } from "../state/report.ts";
import { afterAdmission, judged, trialEndMs } from "../state/trial.ts";
import type { StatusStore } from "../status/store.ts";
import type { ClusterTarget } from "../target/cluster-target.ts";
import { abortable } from "../time/waits.ts";
import type { Destination } from "./destination.ts";
import type { Manager } from "./manager.ts";
import { releaseOf } from "./passing-pin.ts";

export class AutoRollback {
  readonly #manager: Manager;
  readonly #settings: SyncSettings;
  readonly #store: StatusStore;
  readonly #target: ClusterTarget;
  readonly #destination: Destination;
  #resumedMs = 0;

  constructor(
    manager: Manager,
    settings: SyncSettings,
    store: StatusStore,
    target: ClusterTarget,
    destination: Destination,
  ) {
    this.#destination = destination;
    this.#manager = manager;
    this.#settings = settings;
    this.#store = store;
    this.#target = target;
  }

  get deadlineMs(): number {
    return trialEndMs(this.#store.report, this.#inTouchSinceMs, timeoutMsOf(this.#settings));
  }

  /** Once the Lease has lapsed or the cluster is lost, what is known of health is stale. */
  get #inTouchSinceMs(): number {
    const { holder, destinations } = this.#manager;
    const there = this.#destination;
    return holder.mayWrite && !there.outage
      ? Math.max(destinations.own.inTouchSinceMs, there.inTouchSinceMs, this.#resumedMs)
      : Date.now();
  }

  /** A pass begins. A pin ends the trial, also if its revision cannot be applied. */
  begin(isPinned: boolean): void {
    const { activity, release } = this.#store.report;
    if (activity === "suspended") this.#resumedMs = Date.now();
    if (isPinned && release?.trial)
      this.#store.dispatch({ type: "ReleaseChanged", release: omit(release, ["trial", "failure"]) });
  }

  /** For a revision that is about to be applied. `inForce` are its settings. */
  async admit(placed: PlacedCommit, inForce: SyncSettings, isPinned: boolean, call: Call): Promise<void> {
    if (this.#settings.onFailure !== "rollback") return;
    const store = this.#store;
    const next = await releaseOf(this.#manager, placed, inForce, call.signal);
    const isNew = !isPinned && next.output !== store.report.release?.output;
    const unhealthy = isNew ? await this.#unhealthyBefore(call) : [];
    const before = store.report.release?.trial;
    const [{ ledger, memberCount }, objects] = [store.state.record, [...placed.desired.values()]];
    const isApplied = objects.length >= memberCount && objects.every((it) => ledger.has(it.hashTag));
    const now = new Date().toISOString();
    const release = afterAdmission(store.report, next, { isPinned, isApplied, unhealthy, now });
    store.dispatch({ type: "ReleaseChanged", release });
    // The next leader could not tell what was ill beforehand.
    if (release.trial && release.trial !== before) await store.checkpoint("BeforeFirstWrite", call);
  }

  /** To be called before a pass's result is noted. */
  judge(result: PassResult): void {
    const release = this.#verdict(result);
    if (release !== this.#store.report.release) this.#store.dispatch({ type: "ReleaseChanged", release });
  }

  /** Between passes. True if the release has failed, and no pass has acted on that yet. */
  hasJustFailed(): boolean {
    const release = this.#verdict(undefined);
    if (release === this.#store.report.release) return false;
    if (release?.failure !== undefined) return true;
    this.#store.dispatch({ type: "ReleaseChanged", release });
    return false;
  }

  #verdict(result: PassResult | undefined): Release | undefined {
    const [{ health }, { report }, { onFailure, rollbackWhen, readyWhen }] = [
      this.#target,
      this.#store,
      this.#settings,
    ];
    if (onFailure !== "rollback") return undefined;
    if (!result && (!health.known || health.isHushed)) return report.release;
    return judged(report, {
      result,
      unhealthy: readyWhen === "applied" ? [] : (health.known ?? []),
      nowMs: Date.now(),
      inTouchSinceMs: this.#inTouchSinceMs,
      timeoutMs: timeoutMsOf(this.#settings),
      isImpatient: rollbackWhen !== "timedOut",
    });
  }

  /** After a restart, the status may not show what has fallen ill meanwhile. */
  async #unhealthyBefore(call: Call): Promise<readonly Unhealthy[]> {
    const target = this.#target;
    const isFollowed = await abortable(target.followLastGood(call), call.signal).catch(noop);
    call.signal.throwIfAborted();
    return isFollowed ? target.health.current(call.signal) : [];
  }
}
