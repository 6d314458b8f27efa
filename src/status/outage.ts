import { isEqual } from "es-toolkit";
import type { FailureReason } from "../model/errors.ts";
import type { Report } from "../state/report.ts";

/** Why a sync's whole cluster cannot be used. */
export interface Outage {
  readonly cluster: string;
  readonly since: string;
  readonly reason: string;
  readonly message: string;
}

/** A report keeps its `outage` through the first pass after it, and as an orphan. Neither says that the cluster is lost. */
export function outageIn({ cluster, outage, activity, errors: [error] }: Report): Outage | undefined {
  if (cluster === undefined || !outage || !error || (activity !== "idle" && activity !== "suspended")) return undefined;
  return { cluster, since: outage.since, reason: error.reason, message: error.message };
}

/** Whether the sync is no longer declared because its cluster is not, as when a generator made it for that cluster. */
export function hasGoneWithCluster({ activity, outage, errors }: Report): boolean {
  return activity === "orphaned" && outage !== undefined && errors[0]?.reason === "ClusterNotFound";
}

/** A name that stands for the agent's own cluster is never noted as reached, but health takes an answer too. */
export function wasReached({ reached, health }: Report): boolean {
  return reached !== undefined || health !== undefined;
}

interface Change {
  readonly before: Report;
  readonly after: Report;
}

/** The outage that this change has found, or found another cause of. */
export function outageFound({ before, after }: Change): Outage | undefined {
  return outageIn(before) && isEqual(before.errors, after.errors) ? undefined : outageIn(after);
}

/** Whether the change shows that the sync's cluster answers, where that was not known. */
export function hasAnswered({ before, after }: Change): boolean {
  if (outageIn(after) || after.activity === "orphaned" || !wasReached(after)) return false;
  return outageIn(before) !== undefined || (before.health === undefined && after.health !== undefined);
}

const OF_A_CLUSTER = new Set<FailureReason>([
  "ClusterUnreachable",
  "ClusterAuthFailed",
  "ClusterNotFound",
  "ClusterRefused",
]);

/** Whether a pass in another cluster has failed, and only as one does when that cluster is lost half-way. */
export function hasLostTouch({ cluster, errors }: Report): boolean {
  return cluster !== undefined && errors.length > 0 && errors.every(({ reason }) => OF_A_CLUSTER.has(reason));
}
