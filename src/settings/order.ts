// The settings that have a sync wait for other syncs and for objects.

import * as z from "zod";
import { duration } from "./duration.ts";
import { atOnce, dnsLabel } from "./fleet.ts";
import { expression } from "./health.ts";

const syncName = z.string().regex(/^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/, "must be the name of a sync");

const readyCheck = z.strictObject({
  kind: z.string().min(1).describe("`Kind.group`, or a bare `Kind` for the core group"),
  namespace: dnsLabel.optional().describe("Default: `targetNamespace`"),
  name: z
    .string()
    .regex(/^[^/%\s]+$/, "must be an object's name")
    .describe("The object's name"),
});

const awaitedObject = readyCheck
  .extend({
    condition: z.string().min(1).optional().describe("The type of a condition in its status. Default: it is Healthy"),
    status: z
      .union([z.enum(["True", "False", "Unknown"]), z.boolean()], 'must be "True", "False" or "Unknown"')
      .optional()
      .describe("What that condition must say. Default: True"),
    expression: expression.optional().describe("CEL that must be true of the object, in place of `condition`"),
  })
  .superRefine((it, context) => {
    if (it.status !== undefined && it.condition === undefined)
      context.addIssue({ code: "custom", path: ["status"], message: "needs a condition" });
    if (it.expression !== undefined && it.condition !== undefined)
      context.addIssue({ code: "custom", path: ["expression"], message: "cannot be combined with condition" });
  });

export type AwaitedObject = z.output<typeof awaitedObject>;

/** A union would only say that neither form fits. */
const dependency = z.union([syncName, awaitedObject], {
  error: ({ input }) => {
    const [issue] = (typeof input === "string" ? syncName : awaitedObject).safeParse(input).error?.issues ?? [];
    const keys = "kind and name, and may have namespace, condition, status or expression";
    if (typeof input === "string") return issue?.message;
    return issue?.code === "custom" || issue?.code === "invalid_format" || issue?.code === "invalid_union"
      ? `has a mistake: ${issue.path.join(".")} ${issue.message}`
      : `must be the name of a sync, or an object that has ${keys}`;
  },
});

const INDEX_RULE = "must be a whole number, from 0";
/** A number in a settings file arrives as text. */
const index = z.union([z.int().min(0, INDEX_RULE), z.string().regex(/^\d{1,6}$/, INDEX_RULE)], INDEX_RULE);

export const stepSchema = z.strictObject({
  of: z.string().min(1).max(300).describe("The name of the rollout. The syncs that have the same are its members"),
  index: index.transform(Number).describe("Its step, from 0. It takes a revision after all members of lower steps"),
  atOnce,
});

export const orderOptions = {
  dependsOn: z
    .array(dependency)
    .default([])
    .describe("Syncs that must be Synced and Healthy, and objects that must be ready, before a new commit is applied"),
  startAfter: z
    .array(syncName)
    .optional()
    .describe("Syncs that must be Healthy before this one is first applied, or applied with new settings"),
  readyWhen: z
    .enum(["healthy", "applied"])
    .optional()
    .describe("What the syncs that depend on this one wait for. Default: healthy, which includes those it declares"),
  readyChecks: z.array(readyCheck).optional().describe("Objects that must be healthy too before dependents go on"),
  promoteFrom: z
    .array(syncName)
    .optional()
    .describe("Takes only a revision at which all these syncs have been Synced and Healthy"),
  soak: duration("0", "366d", "30m")
    .optional()
    .describe("For how long those, or the earlier steps, must have been so without a break. Default: 0"),
  step: stepSchema.optional().describe("Its place in a rollout in steps"),
};

export function syncsIn(dependsOn: readonly (string | AwaitedObject)[]): string[] {
  return dependsOn.filter((it) => typeof it === "string");
}

export function objectsIn(dependsOn: readonly (string | AwaitedObject)[]): AwaitedObject[] {
  return dependsOn.filter((it) => typeof it !== "string");
}
