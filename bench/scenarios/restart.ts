import { removeDir } from "../../test/harness/processes.ts";
import { waitFor } from "../../test/harness/wait.ts";
import { startSynced, timeCommit, withoutLeases } from "../agent.ts";
import { type Bench, largest } from "../scenario.ts";
import { workload } from "../workload.ts";

// A restart with nothing to do changes no status, so only silence shows that it is over.
const QUIET_MS = 5000;

/** The cache is lost in between, as it is when a pod is replaced. */
export function restart(bench: Bench) {
  const { fresh, record } = bench;
  const size = largest(bench);
  return fresh(workload(size), async (stage) => {
    const { setpoint } = stage;
    await (await startSynced(stage)).agent.stop();
    await removeDir(setpoint.cacheDir);
    const mark = await setpoint.mark();
    const start = Date.now();
    await setpoint.start();

    async function lastRequestIfQuiet() {
      const requests = withoutLeases(await mark.requests());
      const last = requests.at(-1);
      const watching = requests.some(({ verb, resource }) => verb === "watch" && resource === "deployments");
      return watching && last && Date.now() - last.receivedAtMs > QUIET_MS ? last : undefined;
    }
    const options = { timeoutMs: 300_000, intervalMs: 500, explain: setpoint.output };
    const last = await waitFor("the agent to watch its members and fall quiet", lastRequestIfQuiet, options);
    record(`${size}: member writes`, (await mark.memberWrites()).length, "", { atMost: 0 });
    record(`${size}: requests`, (await mark.requests()).length, "", { atMost: 100 });
    record(`${size}: until the last request`, last.receivedAtMs - start, "ms");
    record(`${size}: next commit done`, (await timeCommit(stage, "restarted")).doneMs, "ms");
  });
}
