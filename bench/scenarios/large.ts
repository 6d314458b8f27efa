import { timeFloor } from "../floor.ts";
import { measureCommand } from "../measure.ts";
import { type Bench, largest } from "../scenario.ts";
import { workload } from "../workload.ts";

async function perObject({ fresh, record }: Bench, size: number) {
  const files = workload(size);
  const floorMs = await fresh({}, (stage) => timeFloor(stage, files));
  const { ms, peakMiB } = await fresh(files, (stage) => measureCommand(stage, "sync"));
  record(`${size}: floor`, floorMs, "ms");
  record(`${size}: sync`, ms, "ms");
  record(`${size}: sync, peak memory`, peakMiB, "MiB");
  return { floorMs: floorMs / size, ms: ms / size, peakMiB: peakMiB / size };
}

/** Ten times the largest size. The floor shows how much of a slowdown is the API server's own. */
export async function large(bench: Bench) {
  const usual = await perObject(bench, largest(bench));
  const tenfold = await perObject(bench, 10 * largest(bench));
  bench.record("tenfold, the floor's time per object", tenfold.floorMs / usual.floorMs, "×");
  bench.record("tenfold, time per object", tenfold.ms / usual.ms, "×", { atMost: 1 });
  bench.record("tenfold, memory per object", tenfold.peakMiB / usual.peakMiB, "×", { atMost: 1 });
}
