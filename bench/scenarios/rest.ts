import { setTimeout as sleep } from "node:timers/promises";
import type { Stage } from "../../test/harness/stage.ts";
import { startSynced, withoutLeases } from "../agent.ts";
import { usageOf } from "../measure.ts";
import { type Bench, largest } from "../scenario.ts";
import { TEAMS, workload } from "../workload.ts";

const SETTLE_MS = 5000;

async function idle(stage: Stage, intervalMs: number, windowMs: number) {
  const { setpoint, gitServer } = stage;
  setpoint.configure(TEAMS.map((team) => ({ name: team, path: team, interval: `${intervalMs}ms` })));
  const { agent } = await startSynced(stage, TEAMS);
  await sleep(SETTLE_MS);
  const mark = await setpoint.mark();
  const before = { cpuMs: usageOf(agent).cpuMs, gitRequests: gitServer.requests.length };
  await sleep(windowMs);
  const polls = gitServer.requests.slice(before.gitRequests);
  const count = (kind: string) => polls.filter((request) => request.kind === kind).length;
  const requests = withoutLeases(await mark.requests()).filter(({ dryRun }) => !dryRun);
  const watches = requests.filter(({ verb }) => verb === "watch").length;
  return {
    cpuPercent: (100 * (usageOf(agent).cpuMs - before.cpuMs)) / windowMs,
    listingsPerPoll: Math.max(count("advertise"), count("ls-refs")) / (windowMs / intervalMs),
    requests: requests.length - watches,
    watchesPerMinute: (watches * 60_000) / windowMs,
  };
}

/** Ten syncs on one repository. The quick poll gives enough listings to count; the default one is what users pay for. */
export async function rest(bench: Bench) {
  const { fresh, record } = bench;
  const files = workload(largest(bench));
  const quick = await fresh(files, (stage) => idle(stage, 100, 10_000));
  record("100 ms poll: requests, Leases, watches and audit aside", quick.requests, "", { atMost: 0 });
  record("100 ms poll: ref listings", quick.listingsPerPoll, "a poll", { atMost: 1 });
  record("100 ms poll: CPU", quick.cpuPercent, "% of a core");
  const usual = await fresh(files, (stage) => idle(stage, 15_000, 45_000));
  record("15 s poll: requests, Leases, watches and audit aside", usual.requests, "", { atMost: 0 });
  record("15 s poll: watches renewed", usual.watchesPerMinute, "a minute");
  record("15 s poll: CPU", usual.cpuPercent, "% of a core", { atMost: 1 });
}
