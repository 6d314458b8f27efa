import { startSynced } from "../agent.ts";
import { timeFloor } from "../floor.ts";
import { kubectlPeer } from "../kubectl.ts";
import { measureCommand } from "../measure.ts";
import { type Bench, largest } from "../scenario.ts";
import { workload } from "../workload.ts";

export async function firstSync(bench: Bench) {
  const { fresh, record } = bench;
  for (const size of bench.sizes) {
    const files = workload(size);
    const objects = Object.keys(files).length;
    const floorMs = await fresh({}, (stage) => timeFloor(stage, files));
    const kubectl = await fresh(files, async (stage) => (await kubectlPeer(stage)).firstSync());
    record(`${size}: floor`, floorMs, "ms");
    record(`${size}: git + kubectl`, kubectl.ms, "ms");
    record(`${size}: kubectl's requests`, kubectl.requests / objects, "an object");
    record(`${size}: floor, speed against kubectl`, kubectl.ms / floorMs, "×");

    const sync = await fresh(files, (stage) => measureCommand(stage, "sync"));
    const run = await fresh(files, startSynced);
    const judged = size === largest(bench);
    record(`${size}: sync`, sync.ms, "ms");
    record(`${size}: sync, CPU`, sync.cpuMs, "ms");
    record(`${size}: sync, peak memory`, sync.peakMiB, "MiB");
    record(`${size}: sync, requests`, sync.requests / objects, "an object", judged ? { atMost: 1.05 } : {});
    record(`${size}: sync, speed against kubectl`, kubectl.ms / sync.ms, "×", judged ? { atLeast: 2 } : {});
    record(`${size}: run, until Synced`, run.ms, "ms");
    record(`${size}: run, speed against kubectl`, kubectl.ms / run.ms, "×");
  }
}
