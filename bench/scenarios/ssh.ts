import { setTimeout as sleep } from "node:timers/promises";
import { startSshd } from "../../test/harness/sshd.ts";
import type { Stage } from "../../test/harness/stage.ts";
import { startSynced } from "../agent.ts";
import { usageOf } from "../measure.ts";
import { type Bench, smallest } from "../scenario.ts";
import { TEAMS, workload } from "../workload.ts";

const SETTLE_MS = 3000;
const WINDOW_MS = 10_000;

async function idle(stage: Stage) {
  const sshd = await startSshd();
  try {
    stage.setpoint.env.KNOWN_HOSTS = sshd.knownHosts;
    const auth = { sshKey: { file: sshd.key.file }, knownHosts: { env: "KNOWN_HOSTS" } };
    const repo = sshd.urlOf(stage.repo.dir);
    stage.setpoint.configure(TEAMS.map((team) => ({ name: team, path: team, interval: "1s", repo, auth })));
    const { agent } = await startSynced(stage, TEAMS);
    await sleep(SETTLE_MS);
    const before = usageOf(agent).cpuMs;
    await sleep(WINDOW_MS);
    const { cpuMs, peakMiB } = usageOf(agent);
    return { connections: sshd.connections(), cpuPercent: (100 * (cpuMs - before)) / WINDOW_MS, peakMiB };
  } finally {
    await sshd.stop();
  }
}

/** Ten syncs on one repository, through a first sync and ten idle polls over SSH. */
export async function ssh(bench: Bench) {
  const { connections, cpuPercent, peakMiB } = await bench.fresh(workload(smallest(bench)), idle);
  bench.record("1 s poll: connections since the start", connections, "", { atMost: 1 });
  bench.record("1 s poll: CPU", cpuPercent, "% of a core");
  bench.record("peak memory", peakMiB, "MiB");
}
