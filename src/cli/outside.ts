import type { Outside } from "../agent/agent.ts";
import { connect } from "../kube/cluster.ts";
import type { Settings } from "../settings/schema.ts";
import { repositoriesOf, type Flags } from "./flags.ts";

/** Connects, runs `work` with a signal that fires on SIGTERM or SIGINT, and disconnects. A second signal ends the process. */
export async function withOutside(
  settings: Settings,
  flags: Flags,
  work: (outside: Outside, signal: AbortSignal) => Promise<void>,
): Promise<void> {
  const outside = { settings, cluster: connect(flags), repositories: repositoriesOf(flags) };
  const stop = new AbortController();
  for (const name of ["SIGTERM", "SIGINT"]) process.once(name, () => stop.abort(new Error(`stopped by ${name}`)));
  try {
    await work(outside, stop.signal);
  } finally {
    outside.cluster.close();
    await outside.repositories.close();
  }
}

export function sayCluster({ cluster, settings }: Outside): void {
  process.stderr.write(`Cluster: ${cluster.description}, status in the namespace ${settings.namespace}\n`);
}
