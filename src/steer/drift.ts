import type { SyncView } from "./view.ts";

/** Why a change to a member would not be noticed now. Undefined while the agent follows them. */
export function whyDriftIsUnseen({ report, agent }: Pick<SyncView, "report" | "agent">): string | undefined {
  const { activity, outage, waiting, revision, history } = report;
  if (activity === "orphaned") return "No settings declare this sync, so nothing looks at its members.";
  if (agent.state === "dead") return "Its agent is not running. What changes meanwhile is found when that is back.";
  if (activity === "suspended") return "The sync is suspended. What changes meanwhile is found when it is resumed.";
  if (agent.state === "none") return "No agent runs this sync. What changes is found by the next setpoint sync.";
  if (outage) return "Its cluster cannot be used. What changes meanwhile is found when that is back.";
  if (waiting?.reason === "OtherToolRuns") return "The tool that this sync stands in for still runs.";
  return revision === undefined && history.length === 0 ? "Nothing has been applied yet." : undefined;
}
