import { chunk, median, range } from "es-toolkit";
import { startSynced, timeCommit } from "../agent.ts";
import { usageOf } from "../measure.ts";
import { type Bench, smallest } from "../scenario.ts";
import { workload } from "../workload.ts";

const PEAK_MIB: Record<number, number> = { 1000: 110, 5000: 200 };

/** As many commits as objects. Medians of fifths smooth out garbage collection, and the first fifth is warm-up. */
function overCommits({ fresh, record }: Bench, size: number) {
  return fresh(workload(size), async (stage) => {
    const { agent } = await startSynced(stage);
    const resident: number[] = [];
    for (const n of range(size)) {
      await timeCommit(stage, `commit-${n}`);
      resident.push(usageOf(agent).residentMiB);
    }
    const fifths = chunk(resident, Math.ceil(size / 5)).map(median);
    record(`${size} commits: peak`, usageOf(agent).peakMiB, "MiB", { atMost: PEAK_MIB[size] });
    record(`${size} commits: last fifth against second`, fifths.at(-1)! / fifths[1], "×", { atMost: 1.05 });
  });
}

export async function memory(bench: Bench) {
  for (const size of bench.sizes) {
    const { peakMiB } = await bench.fresh(workload(size), async (stage) => {
      const { agent } = await startSynced(stage);
      await timeCommit(stage, "second");
      return usageOf(agent);
    });
    bench.record(`${size}: peak of run, first sync and a commit`, peakMiB, "MiB", { atMost: PEAK_MIB[size] });
  }
  await overCommits(bench, smallest(bench));
}
