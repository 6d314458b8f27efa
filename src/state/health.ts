import { maxBy, omit, sortBy } from "es-toolkit";
import { HEALTHS, type Health, type Unhealthy } from "../model/health.ts";
import { formatRef } from "../model/identity.ts";
import { printable } from "../model/text.ts";
import { hasReachedCluster } from "./history.ts";
import type { Progress, Report } from "./report.ts";

export interface HealthReading {
  readonly all: readonly Unhealthy[];
  readonly isFinal: boolean;
  readonly timeoutMs: number;
}

const MOST = { objects: 20, nameChars: 200, whyChars: 400 };

export function afterHealth(report: Report, { all, isFinal, timeoutMs }: HealthReading, now: string): Report {
  const entries = all.map(({ ref, health, why, pod }) => ({
    object: printable(formatRef(ref), MOST.nameChars),
    health,
    why: printable(why, MOST.whyChars),
    ...(pod && { pod }),
  }));
  const unhealthy = sortBy(entries, [({ health }) => -rank(health), "object"]).slice(0, MOST.objects);
  const health = overallHealth(all, report);
  const { applied = "" } = report.times;
  const isFreshStart = !report.ailing || (!report.ailing.overdue && applied > report.ailing.since);
  const since = isFreshStart ? now : report.ailing.since;
  return {
    ...report,
    health,
    unhealthy,
    ailing:
      all.length > 0
        ? { since, final: isFinal || undefined, overdue: isFinal || Date.parse(now) >= Date.parse(since) + timeoutMs }
        : undefined,
    counts: all.length > 0 ? { ...report.counts, unhealthy: all.length } : omit(report.counts, ["unhealthy"]),
    history: credit(report, health),
  };
}

export function overallHealth(all: readonly Unhealthy[], { activity }: Progress): Health {
  // Members that a rollout has not reached are no less unfinished for being healthy at their old version.
  return maxBy(all, ({ health }) => rank(health))?.health ?? (activity === "syncing" ? "Progressing" : "Healthy");
}

/** The commit that is in the cluster, whole or in part, keeps its latest health. A rollback looks for one that was Synced and has ever been Healthy. */
function credit({ activity, history }: Report, health: Health): Report["history"] {
  const at = history.findIndex(hasReachedCluster);
  const entry = history[at];
  if (activity === "syncing" || !entry) return history;
  const isGood = entry.outcome === "Synced" && entry.health === "Healthy";
  return isGood || entry.health === health ? history : history.with(at, { ...entry, health });
}

function rank(health: Health): number {
  return HEALTHS.indexOf(health);
}
