import { setTimeout as sleep } from "node:timers/promises";
import { median, range } from "es-toolkit";
import { configMap } from "../../test/harness/objects.ts";
import { startSynced, withoutLeases } from "../agent.ts";
import { observe } from "../observe.ts";
import { type Bench, smallest } from "../scenario.ts";

const ROUNDS = 5;
const SOAK_MS = 4000;
const STAGES = ["staging", "prod"];
const probes = (release: string) =>
  Object.fromEntries(STAGES.map((it) => [`${it}/probe.yaml`, configMap(it, { release }, { namespace: "default" })]));

/** From the end of a soak, as the status has announced it, until the later stage's first member has changed. */
export async function promotion(bench: Bench) {
  const count = smallest(bench);
  const others = range(count - 1).map((n) => [
    `prod/${n}.yaml`,
    configMap(`item-${n}`, undefined, { namespace: "default" }),
  ]);
  const samples = await bench.fresh({ ...Object.fromEntries(others), ...probes("first") }, async (stage) => {
    const { repo, setpoint } = stage;
    setpoint.configure([
      { name: "staging", path: "staging" },
      { name: "prod", path: "prod", promoteFrom: ["staging"], soak: `${SOAK_MS}ms` },
    ]);
    await startSynced(stage, STAGES);
    const rounds: { ms: number; requests: number }[] = [];
    for (const release of range(ROUNDS).map(String)) {
      const probe = { namespace: "default", name: "prod" };
      const visible = await observe(stage, probe, ({ data }) => data?.release === release);
      const commit = await repo.commit(probes(release));
      const { detail } = await setpoint.until("soak", ({ reason }) => reason === "Soaking", "prod");
      const endMs = performance.now() + Date.parse(detail.waiting.until) - Date.now();
      await sleep(500);
      const mark = await setpoint.mark();
      await sleep(endMs - performance.now() - 500);
      const requests = withoutLeases(await mark.requests()).length;
      rounds.push({ ms: (await visible.at) - endMs, requests });
      await setpoint.reaches(commit, "prod");
    }
    return rounds;
  });
  const name = `a stage of ${count} objects starts after the end of its soak`;
  bench.record(name, median(samples.map(({ ms }) => ms)), "ms", { atMost: 200 });
  bench.record("requests during a soak", Math.max(...samples.map(({ requests }) => requests)), "requests", {
    atMost: 0,
  });
}
