// An ApplicationSet's strategy RollingSync, as the setting `step` of each of its Applications.

import * as z from "zod";
import { syncNameOf, type Copy } from "../../model/interpreted.ts";
import { objectAt, textAt, valueAt, type JsonObject } from "../../model/json.ts";
import { selects } from "../../model/selector.ts";
import { readAs, type Finding } from "../../render/argocd/source.ts";
import type { Surroundings } from "../translation.ts";

const SHARE = "must be a number, or a share such as 25%";

const steps = z.array(
  z.strictObject({
    matchExpressions: z
      .array(
        z.strictObject({
          key: z.string(),
          operator: z.enum(["In", "NotIn"], "must be In or NotIn"),
          values: z.array(z.string()).default([]),
        }),
      )
      .default([]),
    maxUpdate: z.union([z.int().min(0), z.string().regex(/^\d+%$/, SHARE)], SHARE).optional(),
  }),
);

/** With no steps, Argo CD updates all at once. */
export function stepsOf({ object }: Copy): { data?: z.output<typeof steps> | undefined; findings: readonly Finding[] } {
  const strategy = objectAt(object, "spec", "strategy");
  const written = textAt(strategy, "type") === "RollingSync" ? valueAt(strategy, "rollingSync", "steps") : undefined;
  return readAs(steps, written ?? [], "spec.strategy.rollingSync.steps");
}

/**
 * The settings that an Application has from the set above it. The set syncs those of a step whether they are automated
 * or not, and leaves any other to a person.
 */
export function rolloutOf({ above, object }: Copy, { find }: Surroundings): JsonObject {
  const ref = above.at(-1);
  const set = ref?.kind === "ApplicationSet" ? find(ref) : undefined;
  if (!set) return {};
  const { data: all } = stepsOf(set);
  if (all?.length === 0) return {};
  const labels = objectAt(object, "metadata", "labels");
  const index = all?.findIndex(({ matchExpressions }) => selects({ matchExpressions }, labels)) ?? -1;
  // An Application that is in no step is not updated by itself.
  if (index < 0) return { apply: "manual" };
  const most = all?.[index]?.maxUpdate;
  const atOnce = typeof most === "string" ? `${Math.min(100, Number.parseInt(most, 10))}%` : most;
  const of = syncNameOf(set.ref);
  // Until the set has made all its Applications, an earlier step may seem to be empty.
  return { apply: "auto", dependsOn: [of], step: { of, index, ...(atOnce !== undefined && { atOnce }) } };
}
