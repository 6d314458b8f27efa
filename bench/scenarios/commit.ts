import { measureCommits, startSynced } from "../agent.ts";
import { kubectlPeer } from "../kubectl.ts";
import type { Bench } from "../scenario.ts";
import { oneChange, workload } from "../workload.ts";

export async function commit({ sizes, fresh, record }: Bench) {
  for (const size of sizes) {
    const kubectl = await fresh(workload(size), async (stage) => {
      const peer = await kubectlPeer(stage);
      await peer.firstSync();
      await stage.repo.commit(oneChange(0, "second"));
      return peer.nextSync();
    });
    record(`${size}: git + kubectl`, kubectl.ms, "ms");
    record(`${size}: kubectl's requests`, kubectl.requests, "");

    const ours = await fresh(workload(size), (stage) => startSynced(stage).then(() => measureCommits(stage)));
    record(`${size}: member writes`, ours.memberWrites, "", { atMost: 1 });
    record(`${size}: requests, Leases aside`, ours.requests, "", { atMost: 10 });
    record(`${size}: in the cluster`, ours.visibleMs, "ms", { atMost: 200 });
    record(`${size}: status done`, ours.doneMs, "ms");
    record(`${size}: status done, speed against kubectl`, kubectl.ms / ours.doneMs, "×", { atLeast: 20 });
  }
}
