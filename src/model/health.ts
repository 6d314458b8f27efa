import type { IgnoreRule } from "./desired.ts";
import type { ObjectRef } from "./identity.ts";

/** From best to worst. */
export const HEALTHS = ["Healthy", "Progressing", "Degraded"] as const;
export type Health = (typeof HEALTHS)[number];

interface Ailment {
  readonly health: Exclude<Health, "Healthy">;
  readonly why: string;
  /** The object is gone or may not be read, so this is no result of its own. */
  readonly isUnknown?: true;
  /** Its watch has no answer at the moment, so it may well be Healthy. */
  readonly isUnread?: true;
  /** For a workload: the pod that `why` blames, and what ails that pod. */
  readonly pod?: { readonly name: string; readonly why: string } | undefined;
}

export type HealthVerdict = { readonly health: "Healthy" } | Ailment;

export interface Unhealthy extends Ailment {
  readonly ref: ObjectRef;
}

/** CEL expressions that decide the health of a kind. */
export interface HealthRule {
  readonly kind: string;
  readonly apiVersion?: string | undefined;
  readonly current: string;
  readonly inProgress?: string | undefined;
  readonly failed?: string | undefined;
  readonly message?: string | undefined;
}

/** The settings that health depends on. */
export interface HealthPolicy {
  readonly healthRules: readonly HealthRule[];
  readonly healthIgnore: readonly Omit<IgnoreRule, "fields">[];
}
