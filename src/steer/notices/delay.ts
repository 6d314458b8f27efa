import { isSuspended } from "../../applyset/marks.ts";
import type { SyncView } from "../view.ts";

/** What keeps a sync from every write, whatever is asked of it. */
export interface Delay {
  /** As in "It is applied once it is resumed". */
  readonly end: string;
  /** As in "Drift is not repaired while it is suspended". */
  readonly meanwhile: string;
}

/** An annotation counts before the agent has answered it, since no writer starts without reading it. */
export function isResting({ controls, report }: SyncView): boolean {
  return isSuspended(controls) || report.suspension?.isDeclared === true;
}

export function delayOf(view: SyncView): Delay | undefined {
  const { agent, report } = view;
  if (report.activity === "orphaned")
    return { end: "once it is declared again", meanwhile: "while nothing declares it" };
  if (isResting(view)) return { end: "once it is resumed", meanwhile: "while it is suspended" };
  if (agent.state === "dead") return { end: "once its agent runs again", meanwhile: "while its agent is not running" };
  if (agent.state === "none")
    return { end: 'at the next "setpoint sync"', meanwhile: 'between runs of "setpoint sync"' };
  if (report.waiting?.reason === "OtherToolRuns")
    return { end: "once the other tool has let go of it", meanwhile: "while another tool acts on it" };
  return report.outage && { end: "once its cluster is back", meanwhile: "while its cluster cannot be used" };
}
