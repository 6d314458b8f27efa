import * as z from "zod";
import { generatorKeys, generatorSchema, selector } from "../render/generate/settings.ts";
import { duration } from "./duration.ts";

export const dnsLabel = z
  .string()
  .regex(
    /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/,
    "must be up to 63 lower-case letters, digits and dashes, with no dash at either end",
  );

const LABEL_WORD = /^[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?$/;
const LABEL_PREFIX = /^(?=.{1,253}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/;
const RESERVED_PREFIX = /(^|\.)(setpoint\.dev|applyset\.kubernetes\.io)$|^(kubernetes|k8s)\.io$/;
const WORD_RULE = "up to 63 letters, digits, dashes, dots and underscores, with a letter or digit at each end";

function labelMistake(key: string, value: string): string | undefined {
  const [name = "", prefix, more] = key.split("/").toReversed();
  if (!LABEL_WORD.test(name) || more !== undefined || (prefix !== undefined && !LABEL_PREFIX.test(prefix)))
    return `must be named by ${WORD_RULE}, after an optional domain and slash`;
  if (RESERVED_PREFIX.test(prefix ?? "")) return `has the reserved prefix ${prefix}; use a domain of your own, or none`;
  return value === "" || LABEL_WORD.test(value) ? undefined : `must be ${WORD_RULE}`;
}

const labels = z.record(z.string(), z.string()).superRefine((all, context) => {
  for (const [key, value] of Object.entries(all)) {
    const message = labelMistake(key, value);
    if (message) context.addIssue({ code: "custom", path: [key], message });
  }
});

export const fleetOptions = {
  labels: labels.optional().describe("Put on the status ConfigMap. They add to those of `defaults`"),
  onRemoval: z
    .enum(["orphan", "release", "prune"])
    .default("orphan")
    .describe("What becomes of the sync and its members once nothing declares it"),
};

export const agentOptions = {
  agent: dnsLabel
    .optional()
    .describe("The name that this agent's replicas share. Default: from the workload or host, and this file's path"),
  sharding: z.boolean().default(false).describe("Whether the replicas split the syncs, in place of standing by"),
  leaseDuration: duration("2s", "10m").default("15s").describe("How long a silent replica keeps its syncs"),
  allowDefinitions: z.boolean().default(false).describe("Whether ConfigMaps in `namespace` may declare syncs"),
  removalDelay: duration("100ms", "14d").default("3m").describe("How long a sync is gone before `onRemoval` acts"),
};

const template = z.string('must be text; a value that starts with "{{" needs quotes');
const pattern = z
  .string()
  .min(1)
  .refine((text) => !text.includes("**"), 'must name each level, as in "apps/*/*"; with "**" syncs would overlap')
  .refine((text) => !text.split("/").includes(".."), 'must stay inside the repository, with no ".."');

/** Where a generator's parameters come from. */
export const parameterOptions = generatorKeys(pattern, generatorSchema(pattern, "generator"));

const AT_ONCE_RULE = "must be a whole number, or a share such as 25%";

/** A number in a settings file arrives as text. */
export const atOnce = z
  .union([z.int().min(0), z.string().regex(/^(\d{1,6}|(100|\d{1,2})%)$/, AT_ONCE_RULE)], AT_ONCE_RULE)
  .transform((it) => (String(it).endsWith("%") ? it : Number(it)))
  .optional()
  .describe("How many members of the step may be under way at a time, or what share. Default: all");

const rolloutStep = z.strictObject({
  clusters: selector.optional().describe("Takes those that match, and that no earlier step has. Default: all"),
  atOnce,
  soak: duration("0", "366d", "30m")
    .optional()
    .describe("How long the earlier steps must have been Healthy before this one starts"),
});

export type RolloutStep = z.output<typeof rolloutStep>;

export const rolloutSteps = z.array(rolloutStep).min(1).optional();

export const generatorOptions = {
  ...parameterOptions,
  steps: rolloutSteps.describe("Rolls each revision out to the clusters in this order, and stops at one that fails"),
  cluster: template.optional().describe("A template. Default: the one that `clusters` has matched"),
  path: template.optional().describe("A template. Default: the parameter `path`, or else the repository's root"),
  name: template.optional().describe("A template. Default: `{{folder}}` or else `{{name}}`, and then the cluster"),
  targetNamespace: template.optional().describe("A template"),
  serviceAccount: template.optional().describe("A template"),
  allowedNamespaces: z.array(template).optional().describe("Templates"),
  labels: z.record(z.string(), template).optional().describe("The values are templates"),
  dependsOn: z
    .array(z.union([template, z.record(z.string(), z.unknown())], "must be the name of a sync, or an object"))
    .optional()
    .describe("Templates"),
  promoteFrom: z.array(template).optional().describe("Templates"),
};
