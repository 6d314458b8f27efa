import { clusterNowMs } from "../kube/clock.ts";
import { UsageError } from "../model/errors.ts";
import { timestamp } from "../model/text.ts";
import { durationMs, withSteering, type SteeringFlags } from "./steering.ts";

export type Switch = "resync" | "suspend" | "resume" | "unpin";

/** The requests that can go to many syncs at once. */
export async function flip(action: Switch, names: readonly string[], flags: SteeringFlags): Promise<void> {
  const { all = false, selector } = flags;
  if ([names.length > 0, all, selector !== undefined].filter(Boolean).length !== 1)
    throw new UsageError(`Say which syncs to ${action}, with one of: names, --all or --selector.`);
  if (selector?.trim() === "") throw new UsageError("The selector is empty. For every sync, use --all.");
  // A mistake in the flag is to show before the cluster is asked, whose clock then gives the end.
  endOf(flags);
  await withSteering(flags, { names, selector }, ({ board, ask }) => {
    const running = board.views.filter(({ report }) => report.activity !== "orphaned").map(({ name }) => name);
    const chosen = names.length > 0 ? [...new Set(names)] : running.toSorted();
    if (chosen.length === 0) throw new Error(`No sync in the namespace ${board.namespace} matches.`);
    return ask(chosen, action === "suspend" ? { action, reason: flags.reason, until: endOf(flags) } : { action });
  });
}

function endOf(flags: SteeringFlags): string | undefined {
  if (flags.for === undefined) return undefined;
  const end = new Date(Math.ceil((clusterNowMs() + durationMs("--for", flags.for)) / 1000) * 1000);
  if (!(end.getUTCFullYear() <= 9999))
    throw new UsageError("--for is too long. Leave it out to suspend until resumed.");
  return timestamp(end);
}
