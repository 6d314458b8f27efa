import * as z from "zod";
import { mistakeIn } from "../health/cel.ts";

function celOf(type: "bool" | "string"): z.ZodString {
  return z.string().superRefine((text, context) => {
    const message = mistakeIn(text, type);
    if (message) context.addIssue({ code: "custom", message });
  });
}

export const expression = celOf("bool");

const rule = z.strictObject({
  kind: z.string().min(1).describe("`Kind` or `Kind.group`"),
  apiVersion: z.string().min(1).optional().describe("Names the group, as in Flux. The version is not compared"),
  current: expression.describe("CEL: true when the object is Healthy"),
  inProgress: expression.optional().describe("CEL: true while it is Progressing. Asked first"),
  failed: expression.optional().describe("CEL: true when it is Degraded. Asked before `current`"),
  message: celOf("string").optional().describe("CEL: the text that says why it is not Healthy"),
});

export const objectSelector = z.strictObject({
  kind: z.string().min(1).optional().describe("`Kind` or `Kind.group`. Default: every kind"),
  namespace: z.string().min(1).optional().describe("A name or glob. Default: every namespace"),
  name: z.string().min(1).optional().describe("A name or glob. Default: every name"),
});

const exemption = objectSelector.refine(
  (it) => Object.keys(it).length > 0,
  'must name a kind, a namespace or a name; `name: "*"` is everything',
);

export const healthOptions = {
  healthRules: z.array(rule).default([]).describe("CEL rules that decide the health of a kind"),
  healthIgnore: z.array(exemption).default([]).describe("Objects that always count as Healthy"),
};
