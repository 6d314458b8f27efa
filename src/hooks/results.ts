import { shortDigest } from "../model/digest.ts";
import type { Unhealthy } from "../model/health.ts";
import type { Hook, Phase } from "../model/hooks.ts";
import { CRD, formatRef, keyOf, kindId } from "../model/identity.ts";
import { formatOrigin } from "../model/manifest.ts";
import { listSome } from "../model/text.ts";
import type { Monitor } from "../monitor/monitor.ts";
import { runsToEnd } from "../objects/kinds.ts";
import { STAGE, stageOf } from "../objects/stages.ts";
import type { Wait } from "../state/wait.ts";
import { LONGEST_TIMER_MS } from "../time/waits.ts";

export interface HookWaits {
  readonly monitor: Pick<Monitor, "until">;
  /** Shows the message in the status, and stops `work` at the sync's deadline, to answer undefined. */
  readonly wait: <T>(
    wait: Pick<Wait, "id" | "message">,
    work: (signal: AbortSignal) => Promise<T>,
  ) => Promise<T | undefined>;
}

export interface Results {
  readonly succeeded: readonly Hook[];
  /** For good, as against late. */
  readonly failed: readonly Hook[];
  /** Undefined if all have succeeded. */
  readonly message?: string;
  /** The key of the one that the message is about. */
  readonly hook?: string;
  readonly isLate?: boolean;
}

/** Helm waits for Jobs and Pods alone. */
function isAwaited(hook: Hook): boolean {
  return runsToEnd(hook) || kindId(hook) === CRD || (hook.spec.dialect !== "helm" && stageOf(hook) >= STAGE.workloads);
}

/** `again` says how to get past a failure. */
export async function resultsOf(
  phase: Phase,
  batch: readonly Hook[],
  { monitor, wait }: HookWaits,
  again: string,
): Promise<Results> {
  const awaited = batch.filter(isAwaited);
  if (awaited.length === 0) return { succeeded: batch, failed: [] };
  let open: readonly Unhealthy[] = awaited.map((ref) => ({ ref, health: "Progressing", why: "it has not finished" }));
  const id = shortDigest(awaited.map((hook) => hook.hash).join(), 8);
  const message = `Waiting for the ${phase} hook ${listSome(awaited.map(formatRef), 3)}.`;
  const waited = await wait({ id, message }, (signal) =>
    monitor.until(awaited, {
      goal: "completed",
      signal,
      timeoutMs: LONGEST_TIMER_MS,
      onWaiting: (now) => (open = now),
    }),
  );
  const [worst, ...others] = waited?.unhealthy ?? open;
  const culprit = batch.find(({ key }) => worst && key === keyOf(worst.ref));
  if (!worst || !culprit) return { succeeded: batch, failed: [] };

  const subject = `The ${phase} hook ${formatRef(culprit)} (${formatOrigin(culprit.manifest.origin)})`;
  const succeeded = batch.filter((it) => it !== culprit && !others.some(({ ref }) => keyOf(ref) === it.key));
  const hook = culprit.key;
  if (worst.isUnknown)
    return { succeeded, failed: [], hook, message: `${subject} has no result: ${worst.why}. It is tried again.` };
  if (waited?.state === "failed")
    return { succeeded, failed: [culprit], hook, message: `${subject} failed: ${worst.why}. ${again}` };
  const late = `${subject} is past the timeout, and is still awaited: ${worst.why}. ${again}`;
  return { succeeded, failed: [], hook, message: late, isLate: true };
}
