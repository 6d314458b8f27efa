import type { Logger } from "pino";
import { HashKey } from "../applyset/hash-key.ts";
import type { Sync } from "../controller/sync.ts";
import { InputStore } from "../inputs/store.ts";
import type { Cluster } from "../kube/cluster.ts";
import type { AgentSample, SyncSample } from "../metrics/gauges.ts";
import { Notifier } from "../notify/notifier.ts";
import { receivePushes } from "../webhooks/server.ts";
import type { Agent, AgentListener } from "./agent.ts";
import { outageLog } from "./outage-log.ts";

interface Options {
  readonly cluster: Cluster;
  readonly log: Logger;
  /** Fires when the process is told to stop. */
  readonly signal: AbortSignal;
  /** Overrides the setting. */
  readonly listen?: string | undefined;
}

export interface Services extends AgentListener {
  /** Gives notifications that are under way a moment, and closes the ports. */
  close(): Promise<void>;
}

/** Starts the endpoints, webhooks and notifications that the settings ask for. A standby has them too. */
export async function startServices(agent: Agent, options: Options): Promise<Services> {
  const { namespace, webhooks } = agent.settings;
  const { cluster, log, listen = agent.settings.listen } = options;
  const life = new AbortController();
  const store = new InputStore({ api: () => cluster.api, namespace, watch: true });
  const context = { log, inputs: store.reader(() => undefined), signal: life.signal };

  const hashKey = new HashKey(cluster.api, namespace);
  const syncsIn = (name: string): Sync[] => agent.syncs.filter(({ settings }) => settings.cluster === name);
  const logOutage = outageLog(log, (name) => syncsIn(name).length);
  const notifier = new Notifier({
    ...context,
    api: cluster.api,
    namespace,
    readKey: () => hashKey.get({ signal: life.signal }),
    isElsewhere: (sync) => agent.isElsewhere(sync),
    awaitsTargets: () => agent.awaitsAlerts,
    syncsIn: (name) => syncsIn(name).map((it) => ({ sync: it.settings.name, report: it.store.report })),
  });
  notifier.configure(agent.settings.notifications);
  let count: AgentListener["onChange"] | undefined;

  if (listen !== undefined) {
    const { serveEndpoints } = await import("../metrics/endpoints.ts");
    count = await serveEndpoints(
      listen,
      { sample: () => sampleAgent(agent, life.signal), stopping: options.signal },
      log,
      life.signal,
    );
  }
  if (webhooks)
    await receivePushes(webhooks, {
      ...context,
      store,
      api: cluster.api,
      namespace,
      mirrors: agent.settings.mirrors,
      reloaded: () => agent.settings.webhooks,
      copies: () => agent.copies,
      wake: (matches) => agent.wake(matches),
    });
  return {
    onChange: (change) => {
      notifier.hear(change);
      logOutage(change);
      count?.(change);
    },
    dataFor: (sync) => notifier.dataFor(sync),
    onStart: (settings) => notifier.declare(settings),
    onNotifications: (notifications) => notifier.configure(notifications),
    close: async () => {
      await notifier.close();
      life.abort();
      store.close();
    },
  };
}

function sampleAgent({ hasJoined, isLeading, syncs, problems, orphans }: Agent, signal: AbortSignal): AgentSample {
  return { hasJoined, isLeading, problems, orphans, syncs: syncs.map((it) => sampleSync(it, signal)) };
}

function sampleSync({ settings, store, renders: { ref } }: Sync, signal: AbortSignal): SyncSample {
  return {
    settings,
    report: store.report,
    polledAtMs: ref.answeredAtMs,
    commitTimeMs: async (id) => (await ref.source.open(id, signal).catch(() => undefined))?.commit.timeMs,
  };
}
