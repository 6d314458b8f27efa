import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { annotationOf, controlsOf, type Controls } from "../applyset/marks.ts";
import { isAgentLease, isHeld } from "../applyset/writer.ts";
import type { Address, Api } from "../kube/api.ts";
import { Leases } from "../kube/lease.ts";
import { SyncError } from "../model/errors.ts";
import { ANNOTATION } from "../model/names.ts";
import { reportIn } from "../status/document.ts";
import type { Report } from "../status/report.ts";

export interface Answer {
  readonly report: Report;
  readonly controls: Controls;
}

const LONGEST_WAIT_MS = 10 * 60_000;

/** Sets the annotations and has the running agent do a pass. Undefined if there is no agent, or it stops first. */
export async function askAgent(
  api: Api,
  status: Address,
  annotations: Record<string, string>,
  signal: AbortSignal,
): Promise<Answer | undefined> {
  const call = { signal };
  await api.patch(
    status,
    { metadata: { annotations: { ...annotations, [ANNOTATION.refresh]: randomUUID() } } },
    undefined,
    call,
  );
  const answer = await waitUntil(signal, async () => {
    const parent = await api.get(status, call);
    const [report, controls, lease = ""] = [
      reportIn(parent),
      controlsOf(parent),
      annotationOf(parent, ANNOTATION.lease),
    ];
    // Another command's later request may have replaced ours. Its answer serves both.
    if (report && report.lastRefresh === controls.refresh) return { report, controls };
    return isAgentLease(lease) && (await isHeld(new Leases(api, status.namespace), lease, call))
      ? undefined
      : "no agent";
  });
  return answer === "no agent" ? undefined : answer;
}

/** Looks, less and less often, until there is something to see. */
export async function waitUntil<T>(signal: AbortSignal, look: () => Promise<T | undefined>): Promise<T> {
  const deadlineMs = performance.now() + LONGEST_WAIT_MS;
  for (let pauseMs = 50; performance.now() < deadlineMs; pauseMs = Math.min(pauseMs * 1.3, 1000)) {
    const found = await look();
    if (found !== undefined) return found;
    await sleep(pauseMs, undefined, { signal });
  }
  throw new SyncError(
    "WriterBusy",
    "Another Setpoint process has not finished or answered in 10 minutes. Check its logs.",
  );
}
