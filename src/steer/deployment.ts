import { omit } from "es-toolkit";
import { HOME } from "../model/cluster.ts";
import type { Deployment, ShownWait } from "../model/deployment.ts";
import { shortId } from "../model/source.ts";
import type { Report } from "../state/report.ts";
import { outageIn, wasReached } from "../status/outage.ts";
import type { SyncView } from "./view.ts";

export function clusterOf({ report }: SyncView): string {
  return report.cluster ?? HOME;
}

export function deploymentOf(view: SyncView): Deployment {
  const { name, report, headline, health, needsAttention, controls } = view;
  const { source, revision, attemptedRevision, history } = report;
  return {
    id: name,
    object: report.object,
    cluster: clusterOf(view),
    contact: contactOf(view),
    isAgentUnknown: view.agent.state === "unknown",
    phase: headline.phase,
    health,
    needsAttention,
    source,
    revision,
    charts: report.charts ?? [],
    releases: history.filter(({ outcome }) => outcome === "Synced").map((it) => shortId(it.revision)),
    trying: attemptedRevision === revision ? undefined : attemptedRevision,
    pin: controls.pin,
    waiting: headline.phase === "Waiting" ? waitIn(report) : undefined,
    promoteFrom: report.promoteFrom ?? [],
    step: report.step,
  };
}

/** The `until` of any other wait is when it will be overdue. */
function waitIn({ waiting }: Report): ShownWait | undefined {
  if (!waiting) return undefined;
  const { reason, awaited, blockers, until } = waiting;
  const hasEnd = awaited !== undefined || reason === "WindowClosed";
  return {
    reason,
    revision: awaited?.revision,
    sync: awaited?.sync ?? blockers?.[0],
    until: hasEnd ? until : undefined,
  };
}

/** The status itself was read from the agent's own cluster. Of any other, only a running agent can tell. */
export function contactOf({ report, agent }: SyncView): Deployment["contact"] {
  if (report.cluster === undefined) return "reachable";
  if (agent.state === "dead" || report.activity === "orphaned") return "unknown";
  const outage = outageIn(report);
  if (outage) return omit(outage, ["cluster"]);
  return wasReached(report) && agent.state === "alive" ? "reachable" : "unknown";
}
