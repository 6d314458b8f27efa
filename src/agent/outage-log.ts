import type { Logger } from "pino";
import { count, printable } from "../model/text.ts";
import { hasAnswered, outageFound, outageIn } from "../status/outage.ts";
import type { ReportChange } from "../status/store.ts";

/** Logs one line when a cluster is lost, one for each further cause, and one when it is back, however many syncs it has. */
export function outageLog(log: Logger, syncsIn: (cluster: string) => number): (change: ReportChange) => void {
  const reasons = new Map<string, string>();
  return ({ before, after }) => {
    const { cluster } = after;
    if (cluster === undefined) return;
    const subject = (): string => {
      const running = syncsIn(cluster);
      return `The cluster ${printable(cluster)}${running > 0 ? `, with ${count(running, "sync")},` : ""}`;
    };
    // A process that takes over in an outage says so too, since its log begins there.
    const found = before ? outageFound({ before, after }) : outageIn(after);
    if (found && reasons.get(cluster) !== found.reason) {
      reasons.set(cluster, found.reason);
      const state = before ? "cannot be used" : `was lost at ${found.since}`;
      log.warn({ cluster, reason: found.reason }, "%s %s. %s", subject(), state, found.message);
    }
    if (before && hasAnswered({ before, after }) && reasons.delete(cluster))
      log.info({ cluster, reason: "Recovered" }, "%s is back.", subject());
  };
}
