import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { median, range } from "es-toolkit";
import { connectCluster } from "../../test/harness/cluster.ts";
import { type ControlPlane, startControlPlane } from "../../test/harness/control-plane.ts";
import { startDelay } from "../../test/harness/delay.ts";
import { configMap, deployment, secret, service, serviceAccount } from "../../test/harness/objects.ts";
import type { Stage } from "../../test/harness/stage.ts";
import { startSynced } from "../agent.ts";
import { timeMs, usageOf } from "../measure.ts";
import { observeSynced } from "../observe.ts";
import { type Bench, largest, smallest } from "../scenario.ts";
import { workload } from "../workload.ts";
import { probes, timeRepair } from "./drift.ts";

const ROUND_TRIPS_MS = [0, 20, 80];
const IDLE = { settleMs: 20_000, windowMs: 40_000 };

async function withPlanes<T>(count: number, play: (planes: ControlPlane[]) => Promise<T>) {
  const planes: ControlPlane[] = [];
  try {
    while (planes.length < count) planes.push(await startControlPlane({ durable: true }));
    return await play(planes);
  } finally {
    await Promise.all(planes.map((it) => it.stop()));
  }
}

function declare({ cluster, setpoint }: Stage, name: string, plane: ControlPlane, server = plane.url) {
  const value = readFileSync(plane.kubeconfig("setpoint", { server }), "utf8");
  const place = { namespace: setpoint.namespace, labels: { "setpoint.dev/cluster": "true" } };
  return cluster.apply(secret(name, { value }, place));
}

/** The editor is beside the cluster, and the agent a round trip away from it. */
async function remoteDrift(bench: Bench) {
  for (const roundTripMs of ROUND_TRIPS_MS)
    await bench.fresh({ ...workload(smallest(bench)), "probes.yaml": probes }, (stage) =>
      withPlanes(1, async ([plane]) => {
        const delay = await startDelay(plane.url, roundTripMs);
        const there = { ...stage, cluster: connectCluster(plane) };
        await declare(stage, "far", plane, delay.url);
        stage.setpoint.configure({ cluster: "far" });
        const { ms } = await startSynced(stage);
        bench.record(`${roundTripMs} ms away: first sync of ${smallest(bench)}`, ms, "ms");
        const times: number[] = [];
        // Edits are rare, so each finds the connections idle.
        for (const probe of probes.slice(0, 9)) times.push(await sleep(2500).then(() => timeRepair(there, probe)));
        bench.record(`${roundTripMs} ms away: repair, beyond one round trip`, median(times) - roundTripMs, "ms", {
          atMost: 50,
        });
        there.cluster.close();
        delay.stop();
      }),
    );
}

const app = (version: string) => ({
  "app.yaml": [configMap("app", { version }), secret("app"), serviceAccount("app"), service("app"), deployment("app")],
});

/** One small app on each of `count` clusters. Past the number of `planes`, further names lead to the same servers. */
function fleetOf(bench: Bench, planes: ControlPlane[], count: number) {
  return bench.fresh(app("1"), async (stage) => {
    const names = range(count).map((n) => `c${count}-${n}`);
    for (const [n, name] of names.entries()) await declare(stage, name, planes[n % planes.length]);
    stage.setpoint.configure(names.map((name) => ({ name, cluster: name, targetNamespace: name, interval: "1s" })));
    const { agent, ms: firstMs } = await startSynced(stage, names);
    await sleep(IDLE.settleMs);
    const [marks, before] = [planes.map((it) => it.markAudit("setpoint")), usageOf(agent)];
    await sleep(IDLE.windowMs);
    const { cpuMs, residentMiB } = usageOf(agent);
    const requests = (await Promise.all(marks.map((it) => it()))).flat();
    const watches = requests.filter(({ verb }) => verb === "watch").length;
    const synced = await observeSynced(stage, names, await stage.repo.git("rev-parse", "main"));
    await stage.repo.commit(app("2"));
    return {
      firstMs,
      residentMiB,
      cpuPercent: (100 * (cpuMs - before.cpuMs)) / IDLE.windowMs,
      requests: requests.length - watches,
      watchesPerMinute: (watches * 60_000) / IDLE.windowMs / count,
      commitMs: await timeMs(() => synced.at),
    };
  });
}

function idleClusters(bench: Bench) {
  const servers = Math.max(2, Math.round(largest(bench) / 250));
  return withPlanes(servers, async (planes) => {
    const one = await fleetOf(bench, planes, 1);
    for (const count of [servers, 10 * servers]) {
      const many = await fleetOf(bench, planes, count);
      const record: Bench["record"] = (name, ...rest) =>
        bench.record(`${count} on ${servers} servers: ${name}`, ...rest);
      record("all Synced", many.firstMs, "ms");
      record("a commit in all, polled each second", many.commitMs, "ms");
      record("memory", many.residentMiB, "MiB");
      record("memory of each further cluster", (many.residentMiB - one.residentMiB) / (count - 1), "MiB", {
        atMost: 5,
      });
      record("idle requests, watches aside", many.requests, "", { atMost: 0 });
      record("watches renewed for each", many.watchesPerMinute, "a minute");
      record("idle CPU", many.cpuPercent, "% of a core");
    }
  });
}

export const clusterRows = { "remote-drift": remoteDrift, "idle-clusters": idleClusters };
