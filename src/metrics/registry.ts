import { collectDefaultMetrics, Counter, Gauge, Histogram, Registry } from "prom-client";
import { remoteOf } from "../model/cluster.ts";
import { CHANGES, only } from "../model/outcome.ts";
import {
  apiRequests,
  clusterRequests,
  gitRequests,
  notifications,
  pushWebhooks,
  statusWrites,
  Tally,
} from "../model/traffic.ts";
import type { ReportChange } from "../status/store.ts";
import { AGENT_GAUGES, SYNC_GAUGES, type AgentSample, type MetricSpec, type Point, type SyncSample } from "./gauges.ts";

/** Gauges with a counter's suffix, which `promtool check metrics` refuses. Each has a twin without it. */
const MISNAMED = ["handles", "requests", "resources"].map((what) => `nodejs_active_${what}_total`);
const BUCKETS_SECONDS = [1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1800, 3600];

/** Answers with the function that counts each change of a report. */
export function addMetrics(registry: Registry, sample: () => AgentSample): (change: ReportChange) => void {
  // The default of 10 ms would wake an idle process a hundred times a second.
  collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: 100 });
  for (const name of MISNAMED) registry.removeSingleMetric(name);

  /** Read afresh at each scrape, so the series of a sync that is gone go with it. */
  function add({ name, help, labels = [], read }: MetricSpec<AgentSample>): void {
    const options = { name: `setpoint_${name}`, help, labelNames: labels, registers: [], collect };
    const metric = name.endsWith("_total") ? new Counter(options) : new Gauge(options);
    function collect(): void {
      metric.reset();
      for (const [value, labelValues = {}] of read(sample())) metric.inc(labelValues, value);
    }
    registry.registerMetric(metric);
  }
  function addTally<Label extends string>(name: string, help: string, labels: Label[], tally: Tally<Label>): void {
    add({ name, help, labels, read: () => Array.from(tally.counts, (it): Point => [it.amount, it.labels]) });
  }

  for (const spec of AGENT_GAUGES) add(spec);
  for (const { labels = [], read, ...spec } of SYNC_GAUGES) {
    const readAll = ({ syncs }: AgentSample): Point[] =>
      syncs.flatMap((it) => read(it).map(([value, more]): Point => [value, { ...labelsOf(it), ...more }]));
    add({ ...spec, labels: ["sync", "cluster", ...labels], read: readAll });
  }
  const changes = new Tally<"action">();
  addTally("status_writes_total", "Writes of a status ConfigMap.", ["checkpoint"], statusWrites);
  for (const action of CHANGES) changes.add({ action }, 0);
  addTally("api_requests_total", "Requests to the agent's own API server.", ["method", "code"], apiRequests);
  addTally("cluster_api_requests_total", "Requests to other clusters.", ["cluster", "code"], clusterRequests);
  addTally("git_requests_total", "Ref listings and fetches from Git servers.", ["operation", "result"], gitRequests);
  addTally("webhooks_total", "Push webhooks received.", ["result"], pushWebhooks);
  addTally("notifications_total", "Notifications, by how they fared.", ["target", "result"], notifications);
  addTally("object_changes_total", "Writes to members.", ["action"], changes);

  // Only drift is counted by sync: a histogram for each would be 15 series a sync.
  let repairs = new Map<string, number>();
  add({
    name: "sync_drift_repairs_total",
    help: "Changes in the cluster that were undone.",
    labels: ["sync", "cluster"],
    read({ syncs }) {
      repairs = new Map(syncs.map(({ settings: { name } }) => [name, repairs.get(name) ?? 0]));
      return syncs.map((it) => [repairs.get(it.settings.name) ?? 0, labelsOf(it)]);
    },
  });
  const latency = new Histogram({
    name: "setpoint_commit_to_applied_seconds",
    help: "From a commit's committer date until it is applied in whole.",
    buckets: BUCKETS_SECONDS,
    registers: [registry],
  });

  return (change) => {
    for (const { action } of only(change.outcomes, ...CHANGES)) {
      changes.add({ action });
      if (action === "repaired") repairs.set(change.sync, (repairs.get(change.sync) ?? 0) + 1);
    }
    if (isNewlyApplied(change)) void observeAge(sample(), change, latency);
  };
}

/** The agent's own cluster has no label, and so gets the one that Prometheus adds for the installation, if any. */
function labelsOf({ settings }: SyncSample): Record<string, string> {
  const cluster = remoteOf(settings);
  return cluster === undefined ? { sync: settings.name } : { sync: settings.name, cluster };
}

/** The age of a first, pinned or unpinned commit says nothing about speed, nor does one that changed nothing here. */
function isNewlyApplied({ before, after }: ReportChange): boolean {
  const isMove = before?.revision !== undefined && before.revision !== after.revision;
  const isNew = !before?.history.some((it) => it.revision === after.revision && it.outcome === "Synced");
  return isMove && isNew && !(before.pin ?? after.pin) && after.history[0]?.revision === after.revision;
}

async function observeAge({ syncs }: AgentSample, { sync, after }: ReportChange, latency: Histogram): Promise<void> {
  const appliedMs = Date.now();
  const timeMs = await syncs.find(({ settings }) => settings.name === sync)?.commitTimeMs(after.revision ?? "");
  if (timeMs !== undefined) latency.observe(Math.max(0, appliedMs - timeMs) / 1000);
}
