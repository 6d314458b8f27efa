import { PerformanceObserver } from "node:perf_hooks";
import { getHeapSpaceStatistics, setFlagsFromString } from "node:v8";

const OLD_PER_YOUNG = 10;

/** For a process that runs for months, and is given its memory by its peak. */
export function keepHeapSmall(): void {
  setFlagsFromString("--heap-growing-percent=30");
  keepYoungGenerationInProportion();
}

/**
 * V8 would grow the young generation to 30 MiB for good, which is a third of a small agent. Kept at its least, it would
 * cost a large agent a third of its time in collections. So it doubles only when the old generation has grown.
 */
function keepYoungGenerationInProportion(): void {
  let factor: number | undefined;
  const adjust = (): void => {
    const sizes = new Map(getHeapSpaceStatistics().map((it) => [it.space_name, it.space_size]));
    const wanted = 2 * (sizes.get("new_space") ?? 0) * OLD_PER_YOUNG <= (sizes.get("old_space") ?? 0) ? 2 : 1;
    if (wanted !== factor) setFlagsFromString(`--semi-space-growth-factor=${(factor = wanted)}`);
  };
  adjust();
  new PerformanceObserver(adjust).observe({ type: "gc" });
}
