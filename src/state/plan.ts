import { countBy, omit, sortBy } from "es-toolkit";
import { formatRef, type ObjectRef } from "../model/identity.ts";
import type { Rendered } from "../model/manifest.ts";
import { shortId, type Commit } from "../model/source.ts";
import { printable } from "../model/text.ts";
import { MOST_PACKED_CHARS, pack } from "./long-lists.ts";
import type { PassedGate } from "./promotion.ts";
import type { PlanSummary } from "./report.ts";
import { someCharts, someKeys } from "./revision-summary.ts";

/** What going to a revision would do, by name only. */
export interface Plan {
  readonly commit?: Commit | undefined;
  readonly charts?: Rendered["charts"];
  readonly changedSettings?: readonly string[] | undefined;
  readonly passedOver?: PassedGate[] | undefined;
  readonly errors: readonly string[];
  readonly objects: readonly (ObjectRef & { readonly action: string; readonly reason?: string | undefined })[];
  readonly unchanged: number;
}

export const DELETIONS: readonly string[] = ["prune", "recreate"];
/** Tells the id of a plan from that of held prunes. */
export const PLAN_ID_PREFIX = "p";

/** These keep a summary below 50 KB, besides its packed `rest`. */
const MOST = { objects: 100, errors: 5, nameChars: 200, messageChars: 800 };

const clip = (text: string): string => printable(text, MOST.nameChars);

export function summariseCommit({ id, subject }: Commit): PlanSummary["commit"] {
  return { id, subject: clip(subject) };
}

export function summarise(plan: Plan): PlanSummary {
  const { commit, charts, changedSettings, passedOver, errors, objects, unchanged } = plan;
  const entries = objects.map((it) => ({
    object: clip(formatRef(it)),
    action: it.action,
    reason: it.reason && clip(it.reason),
  }));
  const urgency = ({ action }: { action: string }): number =>
    DELETIONS.includes(action) ? 0 : ["refuse", "hold"].includes(action) ? 1 : 2;
  const sorted = sortBy(entries, [urgency, "action", "object"]);
  return {
    commit: commit && summariseCommit(commit),
    charts: charts?.length ? someCharts(charts) : undefined,
    changedSettings: changedSettings?.length ? someKeys(changedSettings) : undefined,
    passedOver: passedOver?.length ? passedOver : undefined,
    errors: errors.slice(0, MOST.errors).map((error) => printable(error, MOST.messageChars)),
    counts: { ...countBy(objects, ({ action }) => action), ...(unchanged > 0 && { unchanged }) },
    objects: sorted.slice(0, MOST.objects),
    rest: pack(sorted.slice(MOST.objects), MOST_PACKED_CHARS.plan),
  };
}

export function describePlan({ commit, counts, errors }: PlanSummary): string {
  const amounts = Object.entries(omit(counts, ["unchanged"])).map(([action, amount]) => `${action} ${amount}`);
  const what = [...amounts.toSorted(), ...(errors.length > 0 ? ["not all could be planned"] : [])].join(", ");
  return `${shortId(commit?.id)} waits for approval: ${what}.`;
}
