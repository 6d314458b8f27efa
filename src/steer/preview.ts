import { isEqual, sumBy } from "es-toolkit";
import * as z from "zod";
import { parseJson, textAt, type JsonObject } from "../model/json.ts";
import { CURRENT_SETTINGS, type Revision } from "../model/revision.ts";
import { withWholePlan } from "../state/long-lists.ts";
import { DELETIONS } from "../state/plan.ts";
import { planSummarySchema, type PlanSummary } from "../state/report.ts";

export const PREVIEW_KEY = "preview.json";
/** Where the sync's ref stands now, with the declared settings, whatever the pin. */
export const TIP: Revision = { commit: "tip" };

/** In place of an id of settings: whichever a promotion of the commit would take. */
export const PROMOTED_SETTINGS = "promoted";

const previewSchema = planSummarySchema.extend({
  /** The value of the annotation that this answers. */
  request: z.string(),
  time: z.string(),
});

/** What going to a commit would do, as the agent has planned it. Names only. */
export type Preview = Readonly<z.infer<typeof previewSchema>>;

/** The value of the annotation. */
export function requestFor({ commit, settings = CURRENT_SETTINGS }: Revision, nonce: string): string {
  return [commit, ...(settings === CURRENT_SETTINGS ? [] : [`settings=${settings}`]), nonce].join("/");
}

export function revisionIn(request: string): Revision {
  const [commit = "", next = ""] = request.split("/");
  return { commit: commit.trim(), settings: /^settings=(.+)/s.exec(next)?.[1] };
}

export function previewIn(parent: JsonObject | undefined): Preview | undefined {
  const text = textAt(parent, "data", PREVIEW_KEY);
  const preview = text === undefined ? undefined : previewSchema.safeParse(parseJson(text)).data;
  return preview && withWholePlan(preview);
}

export function isPlanned({ counts, errors }: Preview): boolean {
  return errors.length === 0 || Object.keys(counts).length > 0;
}

/** A plan with errors or gaps may have missed a deletion. */
export function mayDelete({ counts, errors }: Preview): boolean {
  return errors.length > 0 || [...DELETIONS, "unchecked"].some((action) => counts[action]);
}

export function deletionsIn({ counts }: PlanSummary): number {
  return sumBy(DELETIONS, (action) => counts[action] ?? 0);
}

/** Compares what a person consents to: the revision, and what is deleted on the way there. */
export function hasSameStakes(now: Preview | undefined, shown: Preview | undefined): boolean {
  const stakesOf = (preview: Preview): unknown => {
    const doomed = preview.objects.filter(({ action }) => DELETIONS.includes(action)).map(({ object }) => object);
    return [preview.commit?.id, preview.charts, preview.changedSettings, deletionsIn(preview), doomed];
  };
  return isEqual(now && stakesOf(now), shown && stakesOf(shown));
}
