import * as z from "zod";
import { shortId } from "../model/source.ts";
import type { Report } from "../state/report.ts";
import { describeUnhealthy, headlineOf, isIll } from "../status/headline.ts";
import { hasLostTouch } from "../status/outage.ts";

export const commitStateSchema = z.object({
  commit: z.string(),
  state: z.enum(["pending", "success", "failure", "superseded"]),
  description: z.string(),
});

/** How a commit has fared in one sync. */
type CommitState = z.infer<typeof commitStateSchema>;
type Posted = Omit<CommitState, "description">;

/** What to post after `last`, oldest first. A commit that touches nothing of this sync gets no state. */
export function commitStatesAfter(last: Posted | undefined, report: Report, sync: string): CommitState[] {
  const next = commitStateOf(last, report, sync);
  if (!next) return [];
  if (next.commit === last?.commit) return next.state === last.state || next.state === "pending" ? [] : [next];
  if (last?.state !== "pending") return [next];
  return [{ commit: last.commit, state: "superseded", description: `Superseded by ${shortId(next.commit)}.` }, next];
}

function commitStateOf(last: Posted | undefined, report: Report, sync: string): CommitState | undefined {
  const { activity, attemptedRevision: attempted, revision, history } = report;
  // A cluster that is out of reach says nothing about a commit, which keeps the state that it has.
  if (report.outage || hasLostTouch(report)) return undefined;
  const isUnderWay = activity !== "idle" && attempted !== undefined && attempted !== revision;
  const isRetry = attempted === history[0]?.revision && history[0]?.outcome === "Failed";
  if (isUnderWay && !isRetry)
    return { commit: attempted, state: "pending", description: headlineOf(report, sync).message };
  const isFollowed = last !== undefined && last.commit === revision && attempted === revision;
  const commit = isFollowed ? last.commit : history[0]?.revision;
  if (commit === undefined) return undefined;
  // An outage of Git is no fault of the commit that is applied, so errors count only if they made history.
  const hasFailed = history[0]?.revision === commit && history[0].outcome === "Failed";
  const [error] = report.errors;
  // In another cluster, the outage that has just ended may have been the cause, and have left health unknown.
  if (report.cluster !== undefined && (hasFailed ? !error : !report.health)) return undefined;
  if (hasFailed) return { commit, state: "failure", description: error?.message ?? "Failed." };
  if ((report.health ?? "Healthy") === "Healthy")
    return { commit, state: "success", description: "Applied, and healthy." };
  return { commit, state: isIll(report) ? "failure" : "pending", description: describeUnhealthy(report) };
}
