// What a sync with `promoteFrom` remembers, and what it says while it waits for other stages.

import * as z from "zod";
import type { Revision } from "../model/revision.ts";
import { datedCommit } from "./proof.ts";

/** A version of the sync's output settings. Its commit is the head of the ref when they were first seen. */
const declaration = datedCommit.extend({ settings: z.string() });

export const promotionSchema = z.object({
  /** What was promoted last. `recipe` is the id that restores its settings. */
  taken: declaration.extend({ recipe: z.string() }).optional(),
  /** The settings that have been declared since, the oldest first. */
  pending: z.array(declaration).optional(),
});

/** The fields of a wait for earlier stages or steps. */
export const awaitedSchema = z.object({
  /** The commit that is on its way. */
  revision: z.string(),
  /** The sync that holds it up, if it is one in particular. */
  sync: z.string().optional(),
  /** The index of the step that is waited for. */
  step: z.number().optional(),
  soakMs: z.number().optional(),
  /** How many releases in a row that sync has replaced before they had soaked. */
  cutShort: z.number().optional(),
});

/** A window or gate that would have held back what a person, or a rollback, has let in. */
export const passedGateSchema = z.object({
  gate: z.custom<"promoteFrom" | "soak" | "step" | "dependsOn" | "approval" | "window">((it) => typeof it === "string"),
  why: z.string(),
});

export type Declaration = z.infer<typeof declaration>;
export type Promotion = z.infer<typeof promotionSchema>;
export type Awaited = z.infer<typeof awaitedSchema>;
export type PassedGate = z.infer<typeof passedGateSchema>;

/** As the value of the annotation that promotes: whatever the earlier stage has at that moment. */
export const PROMOTE_NOW = "now";
const MOST_PENDING = 10;

/** Notes the settings that are declared now. The very same object if that is no news. */
export function withDeclared(promotion: Promotion, declared: Declaration): Promotion {
  const { taken, pending = [] } = promotion;
  if (declared.settings === (pending.at(-1) ?? taken)?.settings) return promotion;
  if (declared.settings === taken?.settings) return { taken };
  const earlier = taken ? pending.filter(({ settings }) => settings !== declared.settings) : [];
  return { taken, pending: [...earlier, declared].slice(-MOST_PENDING) };
}

/** A revision has been let in. The settings that were declared before its own will never be. */
export function withTaken({ pending = [] }: Promotion, taken: NonNullable<Promotion["taken"]>): Promotion {
  const later = pending.slice(pending.findIndex(({ settings }) => settings === taken.settings) + 1);
  return { taken, pending: later.length > 0 ? later : undefined };
}

/** It names its settings only while others are declared. */
export function takenRevision({ taken, pending }: Promotion = {}): Revision | undefined {
  return taken && { commit: taken.id, settings: pending && taken.recipe };
}

export function describeGates(gates: readonly PassedGate[]): string {
  return gates.map(({ gate, why }) => `${gate}: ${why}`).join(" ");
}
