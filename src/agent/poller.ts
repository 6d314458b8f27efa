import type { Repository } from "../git/repositories.ts";
import { asSyncError, type SyncError } from "../model/errors.ts";
import { parseDuration } from "../plan/duration.ts";
import { every, onSchedule } from "./cadence.ts";
import type { Worker } from "./worker.ts";

/** Polls each repository for all its syncs at once, until the signal fires. */
export function startPolling(workers: readonly Worker[], signal: AbortSignal): void {
  for (const [repository, sharing] of grouped(workers, ({ sync }) => sync.source.repository)) {
    const cadences = [
      ...grouped(sharing, ({ sync: { settings } }) =>
        settings.schedule ? `${settings.schedule} ${settings.timezone}` : intervalOf(settings),
      ).values(),
    ];
    const quickestMs = Math.min(
      ...sharing.map(({ sync: { settings } }) => (settings.schedule ? Infinity : intervalOf(settings))),
    );
    for (const group of cadences) {
      const { settings } = group[0].sync;
      const byRef = grouped(group, ({ sync }) => sync.settings.ref);
      // A slower sync makes do with the listing that a quicker one has just had.
      const slackMs =
        !settings.schedule && intervalOf(settings) > quickestMs
          ? Math.min(quickestMs * 1.2, intervalOf(settings) / 2)
          : 0;
      const tick = (): Promise<boolean> => poll(repository, byRef, performance.now() - slackMs, signal);
      if (settings.schedule) onSchedule(settings.schedule, settings.timezone, tick, signal);
      else void every(intervalOf(settings), tick, signal);
    }
  }
}

async function poll(
  repository: Repository,
  byRef: ReadonlyMap<string | undefined, readonly Worker[]>,
  notBeforeMs: number,
  signal: AbortSignal,
): Promise<boolean> {
  const tell = async ([ref, workers]: [string | undefined, readonly Worker[]]): Promise<string | SyncError> => {
    const head = await repository.resolve(ref, notBeforeMs, signal).catch(asSyncError);
    if (!signal.aborted) for (const worker of workers) void worker.hear(head, notBeforeMs);
    return head;
  };
  const heads = await Promise.all([...byRef].map(tell));
  return heads.some((head) => typeof head === "string" || head.reason.startsWith("Ref"));
}

function intervalOf({ interval }: { interval: string }): number {
  return parseDuration(interval) ?? Infinity;
}

function grouped<K>(workers: readonly Worker[], keyOf: (worker: Worker) => K): Map<K, [Worker, ...Worker[]]> {
  const groups = new Map<K, [Worker, ...Worker[]]>();
  for (const worker of workers) {
    const group = groups.get(keyOf(worker));
    if (group) group.push(worker);
    else groups.set(keyOf(worker), [worker]);
  }
  return groups;
}
