import { countBy } from "es-toolkit";
import { HOME } from "../model/cluster.ts";
import { byCluster } from "../model/deployment.ts";
import { VERSION } from "../model/names.ts";
import { formatCharts } from "../model/revision.ts";
import { shortId } from "../model/source.ts";
import type { SyncSettings } from "../settings/schema.ts";
import type { Report } from "../state/report.ts";
import { headlineOf, needsAttention } from "../status/headline.ts";
import { outageIn, wasReached } from "../status/outage.ts";
import { parseDuration } from "../time/duration.ts";

/** What the probes and metrics read of the agent, afresh at each request. */
export interface AgentSample {
  /** True for good once the API server has answered about the Lease, whoever holds it. */
  readonly hasJoined: boolean;
  readonly isLeading: boolean;
  readonly syncs: readonly SyncSample[];
  readonly problems: readonly { readonly reason: string }[];
  readonly orphans: readonly string[];
}

export interface SyncSample {
  readonly settings: SyncSettings;
  readonly report: Report;
  /** When Git last said where the ref is. 0 if it has not. */
  readonly polledAtMs: number;
  commitTimeMs(id: string): Promise<number | undefined>;
}

export type Point = readonly [value: number, labels?: Readonly<Record<string, string>>];

export interface MetricSpec<Subject> {
  /** What follows `setpoint_`. One that ends in `_total` is a counter. */
  readonly name: string;
  readonly help: string;
  readonly labels?: readonly string[];
  readonly read: (subject: Subject) => Point[];
}

export const AGENT_GAUGES: readonly MetricSpec<AgentSample>[] = [
  { name: "build_info", help: "Always 1.", labels: ["version"], read: () => [[1, { version: VERSION }]] },
  {
    name: "leader",
    help: "1 if this process holds its Lease, 0 if it stands by.",
    read: (agent) => [[Number(agent.isLeading)]],
  },
  { name: "syncs", help: "Syncs that this process runs.", read: ({ syncs }) => [[syncs.length]] },
  {
    name: "orphaned_syncs",
    help: "Syncs that have a status and are no longer declared.",
    read: ({ orphans }) => [[orphans.length]],
  },
  {
    name: "settings_errors",
    help: "Settings, definitions and generators that cannot be used.",
    labels: ["reason"],
    read: ({ problems }) => {
      const amounts = { InvalidSettings: 0, ...countBy(problems, ({ reason }) => reason) };
      return Object.entries(amounts).map(([reason, amount]) => [amount, { reason }]);
    },
  },
  ofCluster("reachable", "1 if another cluster can be used, 0 if not. Absent until it is known.", (syncs) => {
    if (syncs.some(({ report }) => outageIn(report))) return 0;
    return syncs.some(({ report }) => wasReached(report)) ? 1 : undefined;
  }),
  ofCluster("syncs", "Syncs that deploy to another cluster.", (syncs) => syncs.length),
];

function ofCluster(
  name: string,
  help: string,
  valueOf: (syncs: readonly SyncSample[]) => number | undefined,
): MetricSpec<AgentSample> {
  const read = ({ syncs }: AgentSample): Point[] =>
    [...byCluster(syncs.map((it) => ({ ...it, cluster: it.settings.cluster ?? HOME })))].flatMap(([cluster, its]) => {
      const value = cluster === HOME ? undefined : valueOf(its);
      return value === undefined ? [] : [[value, { cluster }]];
    });
  return { name: `cluster_${name}`, help, labels: ["cluster"], read };
}

export const SYNC_GAUGES: readonly MetricSpec<SyncSample>[] = [
  {
    name: "sync_phase",
    help: "1, for the present phase and reason.",
    labels: ["phase", "reason"],
    read: ({ report, settings }) => {
      const { phase, reason } = headlineOf(report, settings.name);
      return [[1, { phase, reason }]];
    },
  },
  {
    name: "sync_health",
    help: "1, for the present health.",
    labels: ["health"],
    read: ({ report }) => (report.health ? [[1, { health: report.health }]] : []),
  },
  {
    name: "sync_revision_info",
    help: "1, for the revision that was last applied in whole.",
    labels: ["revision", "chart"],
    read: ({ report: { revision, charts } }) =>
      revision === undefined ? [] : [[1, { revision: shortId(revision), chart: formatCharts(charts) }]],
  },
  ofReport("outage", "1 while its whole cluster cannot be used. Absent otherwise.", (it) => outageIn(it) && 1),
  ofReport("attention", "1 if a person is needed.", (report) => Number(needsAttention(report))),
  ofReport("errors", "Errors of the last pass. They stay during a retry.", ({ counts }) => counts.failed ?? 0),
  ofReport("objects", "Objects that Git declares.", ({ counts }) => counts.objects ?? 0),
  ofReport("unhealthy_objects", "Members that are not healthy.", ({ counts }) => counts.unhealthy ?? 0),
  ofReport("drifted_objects", "Members whose drift is left in place.", ({ counts }) => counts.drifted ?? 0),
  ofReport("held_prunes", "Members that have left Git and are not deleted.", ({ counts }) => counts.held ?? 0),
  ofReport("pending_plan", "1 if a plan waits for approval.", ({ plan }) => Number(plan !== undefined)),
  ofReport("pinned", "1 if it is pinned or rolled back.", ({ pin }) => Number(pin !== undefined)),
  ofReport(
    "pin_behind_commits",
    "How far the ref is ahead of the pin, where that is known.",
    ({ ahead }) => ahead?.commits,
  ),
  ofReport("pin_behind_seconds", "How long a pin has held back a commit or settings.", ({ ahead }) =>
    ahead ? Math.max(0, Date.now() - Date.parse(ahead.since)) / 1000 : 0,
  ),
  ofReport("last_applied_timestamp_seconds", "When a commit was last applied in whole.", ({ times }) =>
    times.applied === undefined ? undefined : Date.parse(times.applied) / 1000,
  ),
  {
    name: "sync_last_successful_poll_timestamp_seconds",
    help: "When Git last said where the ref is. 0 if it has not, since this process took the sync.",
    read: ({ polledAtMs }) => [[polledAtMs / 1000]],
  },
  {
    name: "sync_poll_interval_seconds",
    help: "How often Git is polled. Absent for a sync with a schedule.",
    read: ({ settings }) => (settings.schedule ? [] : [[(parseDuration(settings.interval) ?? 0) / 1000]]),
  },
];

function ofReport(name: string, help: string, valueOf: (report: Report) => number | undefined): MetricSpec<SyncSample> {
  const read = ({ report }: SyncSample): Point[] => {
    const value = valueOf(report);
    return value === undefined ? [] : [[value]];
  };
  return { name: `sync_${name}`, help, read };
}
