import { setTimeout as sleep } from "node:timers/promises";
import { chunk, median, range } from "es-toolkit";
import { configMap, type KubeObject } from "../../test/harness/objects.ts";
import type { Stage } from "../../test/harness/stage.ts";
import { startSynced, SYNC } from "../agent.ts";
import { observe, observeSynced } from "../observe.ts";
import { type Bench, largest } from "../scenario.ts";
import { TEAMS, workload } from "../workload.ts";

const EDITS = 15;

// Each is edited once: repeated edits of one object are a fight, which the agent slows down on purpose.
export const probes = range(3 * EDITS).map((n) =>
  configMap(`probe-${n}`, { value: "declared" }, { namespace: TEAMS[0] }),
);

export async function timeRepair(stage: Stage, probe: KubeObject) {
  let edited = false;
  const repaired = await observe(stage, probe.metadata, ({ data }) => {
    edited ||= data?.value === "edited";
    return edited && data?.value === "declared";
  });
  const start = performance.now();
  await stage.cluster.patch(probe, { data: { value: "edited" } });
  return (await repaired.at) - start;
}

/** From sending the edit until the repair is seen, so the edit's own round trip counts against the agent. */
async function medianRepairMs(stage: Stage, batch: KubeObject[], isOver = () => false) {
  const times: number[] = [];
  for (const probe of batch) {
    times.push(await timeRepair(stage, probe));
    if (isOver()) break;
  }
  return median(times);
}

async function duringLargeSync(stage: Stage, size: number, batch: KubeObject[]) {
  const underWay = await observe(stage, { namespace: TEAMS[0], name: "app-0" }, ({ data }) => data?.RELEASE === "next");
  const synced = await observeSynced(stage, [SYNC.name], await stage.repo.git("rev-parse", "main"));
  await stage.repo.commit(workload(size, "next"));
  await underWay.at;
  let over = false;
  const [ms] = await Promise.all([medianRepairMs(stage, batch, () => over), synced.at.finally(() => (over = true))]);
  return ms;
}

export function drift(bench: Bench) {
  const size = largest(bench);
  const [atRest, during, after] = chunk(probes, EDITS);
  const record = (when: string, ms: number) => bench.record(`${size}: repair ${when}`, ms, "ms", { atMost: 50 });
  return bench.fresh({ ...workload(size), "probes.yaml": probes }, async (stage) => {
    await startSynced(stage);
    await sleep(2000);
    record("at rest", await medianRepairMs(stage, atRest));
    record("while every object changes", await duringLargeSync(stage, size, during));
    record("just after that", await medianRepairMs(stage, after));
  });
}
