// Where a commit stands in the history of a sync's ref.

import { noop } from "es-toolkit";
import { clusterNowMs } from "../kube/clock.ts";
import { partIn } from "../reconcile/stage-sources.ts";
import type { TrackedRef } from "../source/ref.ts";

/** When the ref was last listed, by the cluster's clock. */
export function listedMs({ polledMs }: TrackedRef): number {
  return Math.floor(clusterNowMs() - (performance.now() - polledMs));
}

/** Polls, unless the ref has been listed since that time on the cluster's clock. */
export async function listSince(ref: TrackedRef, atMs: number): Promise<void> {
  if (atMs > listedMs(ref)) await ref.poll(performance.now() - Math.max(0, clusterNowMs() - atMs));
}

/** Whether some part of the commit is known not to lead to the head, as after a force-push. */
export async function isOffRef(ref: TrackedRef, id: string, head: string, signal: AbortSignal): Promise<boolean> {
  const answers = ref.parts.map(async ({ name, source, ref: followed }) => {
    const [base, tip] = [partIn(id, name), partIn(head, name)];
    // The tags of two releases may be on two branches.
    if (!base || !tip || base === tip || followed?.startsWith("semver:")) return undefined;
    return source.isAncestor?.(base, tip, signal).catch(noop);
  });
  return (await Promise.all(answers)).includes(false);
}
