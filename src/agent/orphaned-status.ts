import { noop, sortBy } from "es-toolkit";
import { annotationOf, type Controls } from "../applyset/marks.ts";
import type { Parent } from "../applyset/parent.ts";
import type { Broken } from "../catalog/merge.ts";
import { isSteered } from "../controller/ended.ts";
import type { Manager } from "../controller/manager.ts";
import { removeSync, type Removal, type RemovalResult } from "../controller/remove.ts";
import { ClusterOutage } from "../model/cluster.ts";
import { asSyncError, type FailureReason } from "../model/errors.ts";
import { formatRef } from "../model/identity.ts";
import { ANNOTATION, HELD, PRUNING } from "../model/names.ts";
import { only, type Outcome } from "../model/outcome.ts";
import { formatSyncOrigin } from "../model/sync-origin.ts";
import { isBeingRemoved, type Progress } from "../state/report.ts";
import { waitingFor, type Waiting } from "../state/wait.ts";
import { reportIn } from "../status/document.ts";
import { headlineOf } from "../status/headline.ts";
import { hasGoneWithCluster } from "../status/outage.ts";
import { StatusStore } from "../status/store.ts";

export interface Retirement {
  /** When it was last made sure that the sync is gone. */
  readonly retiredMs: number;
  /** How many went together, if that was too many. */
  readonly crowd: number | undefined;
  /** Whether it may come from settings that this process has not seen. */
  readonly isUnheardOf: (source: Progress["source"]) => boolean;
}

/** The retirement is tried again later, if the sync is still gone. */
export class Postponed extends Error {}

const NO_RETIREMENT: Partial<Record<FailureReason, string>> = {
  OwnedByOther: "another agent's sync declares its objects",
  ParentRefused: "another agent has taken over its objects",
  // Guard: a cluster that was removed or replaced loses nothing, even if it is declared again.
  ClusterNotFound: "its cluster has been removed or replaced",
};

interface Status {
  readonly parent: Parent;
  readonly store: StatusStore;
  /** As they were when the work began. A later request is not answered by it. */
  readonly controls: Controls;
}

/**
 * Acts on a sync that has a status and does not run: marks it as orphaned or refused, or retires it, which releases or
 * deletes its members. It is the status's writer only meanwhile, so that `setpoint remove` can become that.
 */
export class OrphanedStatus {
  readonly #manager: Manager;
  readonly #agent: string;
  readonly #name: string;

  constructor(manager: Manager, agent: string, name: string) {
    this.#manager = manager;
    this.#agent = agent;
    this.#name = name;
  }

  /** Writes nothing, but lets the audience see what the status holds, such as notifications that are owed. */
  open(): Promise<void> {
    return this.#asWriter(() => Promise.resolve());
  }

  /** `plan` says what will become of it, in place of the usual advice. */
  orphan(plan: string | undefined): Promise<void> {
    return this.#asWriter((status) => this.#orphan(status, plan));
  }

  /** `obstacle` follows the word "while". */
  postpone(obstacle: string): Promise<void> {
    return this.#asWriter(async (status) => {
      await this.#orphan(status, `It is not retired while ${obstacle}.`);
      if (status.parent.stored) throw new Postponed();
    });
  }

  cancel(why: string): Promise<void> {
    return this.#asWriter((status) => this.#cancelRetirement(status, why));
  }

  /** Answers with when it is overdue, if it only waits. */
  async refuse({ origin, error, lineage, setId, onRemoval }: Broken, timeoutMs: number): Promise<number | undefined> {
    let waiting: Waiting | undefined;
    const tell = async ({ parent, store }: Status): Promise<void> => {
      parent.marks = { [ANNOTATION.agent]: this.#agent, [ANNOTATION.declaredBy]: formatSyncOrigin(origin) };
      // An object is often told to spare its members just before it is removed, when its source may be gone already.
      if (lineage && onRemoval !== "prune" && annotationOf(parent.stored, ANNOTATION.onRemoval) === "prune")
        parent.marks = { ...parent.marks, [ANNOTATION.onRemoval]: onRemoval === "release" ? onRemoval : undefined };
      const wait = { reason: "WaitingForSource", message: error.message } as const;
      if (lineage && error.retry) waiting = waitingFor(wait, store.state.progress.waiting, timeoutMs, Date.now());
      const definer = lineage ? undefined : this.#manager.parents.known.find((it) => it.setId === setId);
      store.dispatch({ type: "DefinerSeen", definedBy: definer?.name });
      store.dispatch({ type: "DefinitionRefused", error, lineage, waiting });
      await store.checkpoint("BetweenPasses", { signal: this.#manager.signal });
    };
    // No other sync can have an interpreted object's name, so a status that `setpoint sync` has left is its own.
    await this.#asWriter(tell, lineage ? this.#agent : undefined);
    return waiting?.until === undefined ? undefined : Date.parse(waiting.until);
  }

  /** The signal fires if the sync turns out not to be gone. */
  retire({ retiredMs, crowd, isUnheardOf }: Retirement, signal: AbortSignal): Promise<void> {
    return this.#asWriter(async (status) => {
      const { parent, store, controls } = status;
      const { progress } = store.state;
      const mark = annotationOf(parent.stored, ANNOTATION.onRemoval);
      const policy = mark === PRUNING || (mark === HELD && isBeingRemoved(progress)) ? "prune" : mark;
      if (policy !== "prune" && policy !== "release") return;
      if (!isBeingRemoved(progress) && isUnheardOf(progress.source))
        return this.#cancelRetirement(status, "it is newer than this replica's settings");
      if (progress.activity !== "orphaned" || isSteered(parent))
        return this.#cancelRetirement(status, "it was suspended, pinned or synced by hand");
      const suspicion = crowd === undefined ? undefined : `${crowd} syncs disappeared together`;
      if (suspicion && policy === "release") return this.#cancelRetirement(status, suspicion);

      const approval = isBeingRemoved(progress) ? controls.approval : undefined;
      const isLater = mark === "prune" && (progress.promoteFrom !== undefined || (progress.step?.index ?? 0) > 0);
      const doubt = suspicion ?? (isLater ? "it was a later stage or step, and a removal does not soak" : undefined);
      const removal = { prune: policy === "prune", approval, retiredMs, suspicion: doubt };
      const result = await this.#remove(status, removal, signal);
      if (typeof result === "string") return this.#cancelRetirement(status, result);
      const rest = only(result.outcomes, "retained").map(({ ref, reason }) => ` ${formatRef(ref)}: ${reason}`);
      const message = `Retired the sync and ${policy}d its members.${rest.join("")}`;
      if (result.isDone)
        return this.#manager.audience.onNews(this.#name, { isWarning: false, reason: "Retired", message });
      const failure = only(result.outcomes, "failed")[0]?.error;
      if (policy === "release") throw failure ?? new Postponed();

      // Its holds are saved by now, so it need not count towards a crowd again once a person has looked at them.
      const isInCrowd = doubt !== undefined || (mark === HELD && approval === undefined);
      parent.marks = { [ANNOTATION.onRemoval]: isInCrowd ? HELD : PRUNING };
      if (!failure) store.dispatch({ type: "ApprovalUsed", usedApproval: controls.approval });
      store.dispatch({ type: "RemovalTried", outcomes: result.outcomes });
      await this.#orphan(status, failure?.message ?? describeRest(result.outcomes, this.#name));
      if (failure) throw failure;
      if (result.outcomes.some(mayPass) || !result.outcomes.some(({ action }) => action === "held"))
        throw new Postponed();
    });
  }

  /** Or else why it is not to be retired. */
  async #remove(status: Status, removal: Removal, signal: AbortSignal): Promise<RemovalResult | string> {
    return removeSync(this.#manager, status, removal, signal).catch((error: unknown) => {
      const why = NO_RETIREMENT[asSyncError(error).reason];
      if (why === undefined) throw error;
      return why;
    });
  }

  /** Leaves it an orphan for good. */
  #cancelRetirement(status: Status, why: string): Promise<void> {
    status.parent.marks = { [ANNOTATION.onRemoval]: HELD };
    const flags = why === NO_RETIREMENT.ClusterNotFound ? "with --status-only" : "with or without --prune";
    const next = `Declare it again, or run "setpoint remove ${this.#name}", ${flags}.`;
    return this.#orphan(status, `It was not retired: ${why}. ${next}`);
  }

  async #orphan({ parent, store, controls }: Status, plan: string | undefined): Promise<void> {
    const { signal, audience } = this.#manager;
    const call = { signal, fence: parent.fence };
    const { record, progress } = store.state;
    if (!parent.stored) return;
    // It was only ever the place to tell of a bad definition.
    if (
      progress.source.repo === "" &&
      (progress.errors[0]?.reason === "InvalidDefinition" || progress.waiting?.reason === "WaitingForSource") &&
      record.scope.kinds.length === 0
    )
      return parent.delete(call);

    const origin = annotationOf(parent.stored, ANNOTATION.declaredBy);
    parent.marks = {
      ...parent.marks,
      [ANNOTATION.declaredBy]: undefined,
      ...(origin && { [ANNOTATION.wasDeclaredBy]: origin }),
    };
    if (progress.activity !== "orphaned") await this.#noteIfClusterHasGone(store, controls);
    const advice = plan && `No settings declare this sync any longer. ${plan}`;
    store.dispatch({ type: "Orphaned", advice, controls });
    await store.checkpoint("BetweenPasses", call);
    if (progress.activity === "orphaned" && progress.waiting?.message === store.state.progress.waiting?.message) return;
    const news = { ...headlineOf(store.report, this.#name), isWarning: true };
    if (!hasGoneWithCluster(store.report)) audience.onNews(this.#name, news);
    audience.events.post(parent.stored, news);
  }

  /** It may have been stopped before it could find that out. People then hear of the cluster, and not of each sync. */
  async #noteIfClusterHasGone(store: StatusStore, controls: Controls): Promise<void> {
    const { cluster, activity } = store.state.progress;
    const error =
      cluster === undefined ? undefined : await this.#manager.directory.loginOf(cluster).then(noop, asSyncError);
    if (error?.reason !== "ClusterNotFound") return;
    const isSuspended = activity === "suspended";
    store.dispatch({ type: "ClusterUnusable", error: new ClusterOutage(error), controls, isSuspended });
  }

  /** A status that names no agent counts as that of `presumed`. */
  #asWriter(work: (status: Status) => Promise<void>, presumed?: string): Promise<void> {
    return this.#manager.ended.withStatus(this.#name, async (parent) => {
      const isOurs = (): boolean =>
        (annotationOf(parent.stored, ANNOTATION.agent) ?? presumed) === this.#agent || !reportIn(parent.stored);
      if (!isOurs()) return;
      const store = new StatusStore(parent, undefined, this.#manager.audience);
      await store.open({ signal: this.#manager.signal });
      if (isOurs()) await work({ parent, store, controls: parent.controls });
    });
  }
}

/** Whether what keeps the member may end with no word from a person. */
function mayPass(outcome: Outcome): boolean {
  if (outcome.action !== "held") return outcome.action === "leaving";
  return !outcome.approvable || outcome.hold.code === "MayHaveMoved";
}

function describeRest(outcomes: readonly Outcome[], sync: string): string {
  // In one order, since each new message is a new warning.
  const sorted = sortBy(outcomes, [({ ref }) => formatRef(ref)]);
  const [held, [leaving]] = [only(sorted, "held"), only(sorted, "leaving")];
  const first = held.find(({ hold }) => hold.code === "MayHaveMoved") ?? held[0];
  if (!first)
    return `Its objects are being pruned${leaving ? `: ${formatRef(leaving.ref)} is ${leaving.reason}` : ""}.`;
  const which = `${formatRef(first.ref)}${held.length > 1 ? ` and ${held.length - 1} more are` : " is"} held`;
  const approve = held.some((it) => it.approvable) ? `review and run "setpoint approve ${sync}", ` : "";
  const advice = `Declare it again, ${approve}or leave them running with "setpoint remove ${sync}".`;
  return `It is not retired yet: ${which}, because ${first.reason}. ${advice}`;
}
