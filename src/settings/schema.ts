import { attempt, mapValues, omit, pick } from "es-toolkit";
import cron from "node-cron";
import * as z from "zod";
import { agentOnlyOptions } from "../agent-only/settings.ts";
import { clusterName, clusterOptions } from "../clusters/settings.ts";
import { TOOLS, type Lineage, type Unsupported } from "../model/interpreted.ts";
import type { JsonObject } from "../model/json.ts";
import { DEFAULT_NAMESPACE } from "../model/names.ts";
import type { SyncLimit } from "../model/sync-limits.ts";
import type { SyncOrigin } from "../model/sync-origin.ts";
import type { Tenancy } from "../model/tenancy.ts";
import { whyUnmatchable } from "../objects/ownership/ignore-rules.ts";
import { fileOptions, pathOptions } from "../render/files/settings.ts";
import { checkGenerator, type Generator } from "../render/generate/settings.ts";
import { parseJqPath } from "../objects/ownership/jq-path.ts";
import { rendererSchemas } from "../render/registry.ts";
import { sourceOptions } from "../source/settings.ts";
import { duration, isDuration } from "./duration.ts";
import { agentOptions, dnsLabel, fleetOptions, generatorOptions } from "./fleet.ts";
import { healthOptions, objectSelector } from "./health.ts";
import { onCallOptions } from "./on-call.ts";
import { orderOptions } from "./order.ts";
import { tenancyOptions, tenantOptions } from "./tenancy.ts";

const cronExpression = z
  .string()
  .refine((text) => cron.validate(text), 'must be a cron expression that matches some day, such as "0 9 * * 1-5"');

const isTimeZone = (timeZone: string): boolean => !attempt(() => new Intl.DateTimeFormat("en", { timeZone }))[0];
const timezone = z.string().refine(isTimeZone, "must be an IANA time zone, such as Europe/Berlin");

const syncWindow = z.strictObject({
  kind: z.enum(["allow", "deny"]).describe("Whether new commits go only during it, or never during it"),
  schedule: cronExpression.describe("A cron expression for when it starts"),
  duration: duration("1s", "366d", "30m").describe("How long it lasts"),
  timezone: timezone.default("UTC").describe("The time zone of `schedule`"),
});

const ignoreRule = objectSelector
  .extend({
    fields: z
      .array(z.string().min(1))
      .min(1)
      .optional()
      .describe("Field paths, such as `spec.replicas` or `webhooks[*].failurePolicy`"),
    group: z.string().optional().describe("A glob. Empty for the core group. Default: every group"),
    jq: z
      .array(z.string().refine(parseJqPath, "must be a path in jq, with only `[]`, `|`, `,` and `select`"))
      .min(1)
      .optional()
      .describe("Paths in jq, such as `.spec.ports[] | select(.port == 80) | .nodePort`"),
    managers: z
      .array(z.string().min(1))
      .min(1)
      .optional()
      .describe("Field managers, whose fields are all left to them"),
  })
  .superRefine(({ kind, fields = [], jq, managers }, context) => {
    if (fields.length === 0 && !jq && !managers)
      context.addIssue({ code: "custom", path: ["fields"], message: "is required, unless there is jq or managers" });
    for (const [at, field] of fields.entries()) {
      const why = whyUnmatchable(field, kind);
      if (why) context.addIssue({ code: "custom", path: ["fields", at], message: `can match no field: it ${why}` });
    }
  });

const syncOptions = z.strictObject({
  repo: z.string().min(1).describe("An HTTP(S), SSH, oci:// or file:// URL, user@host:path, or a local path"),
  ref: z
    .string()
    .min(1)
    .optional()
    .describe(
      "A branch, tag, full ref, commit, digest or `semver:` range. Default: the remote's HEAD, or the tag `latest`",
    ),
  ...sourceOptions,
  path: pathOptions.path,
  cluster: clusterName.optional().describe("Where its members live. Default: the agent's own cluster, `in-cluster`"),
  targetNamespace: dnsLabel.default("default").describe("For namespaced objects that name none. Created if missing"),
  interval: duration("100ms", "14d", "30s").default("15s").describe("How often to poll Git"),
  schedule: cronExpression.optional().describe("A cron expression for when to poll, in place of `interval`"),
  timezone: timezone.optional().describe("The time zone of `schedule`. Default: the machine's"),
  renderer: pathOptions.renderer,
  ...omit(rendererSchemas, ["helm"]),
  renderTimeout: duration("100ms", "1h", "5m")
    .optional()
    .describe("How long one run of a renderer or of sops may take. Default: 2m"),
  helm: rendererSchemas.helm,
  exclude: pathOptions.exclude,
  ...fileOptions,
  interpret: z
    .array(z.enum(TOOLS))
    .optional()
    .describe("The tools whose objects in the output are not applied, and declare syncs instead"),
  suspend: z.boolean().optional().describe("Whether to write no member, and to leave them all if the sync goes"),
  prune: z
    .union([z.boolean(), z.literal("atRemoval")], 'must be true or false, or else "atRemoval"')
    .default(true)
    .describe("Whether to delete members that leave Git. With atRemoval, only `onRemoval: prune` deletes"),
  recreate: z
    .boolean()
    .optional()
    .describe("Whether an object is deleted and created again when an immutable field changes"),
  allowEmpty: z.boolean().default(false).describe("Whether a render with no objects counts as a success"),
  pruneLimit: z
    .string()
    .regex(/^(100|\d{1,2}(\.\d+)?)%$/, "must be a share from 0% to 100%, such as 50%")
    .default("50%")
    .describe("Deleting more than this share of the members, and more than 10, needs approval"),
  protectKinds: z
    .array(
      z.string().regex(/^[A-Z][A-Za-z0-9]*(\.[a-z0-9.-]+)?$/, "must be Kind or Kind.group, such as StatefulSet.apps"),
    )
    .default([])
    .describe("Kinds that are held, like Namespaces, when they leave Git"),
  adopt: z.enum(["unowned", "never", "force"]).default("unowned").describe("Which existing objects to take over"),
  drift: z
    .enum(["repair", "report", "strict"])
    .default("repair")
    .describe("What to do about changes made in the cluster"),
  ...fleetOptions,
  ...tenancyOptions,
  ...orderOptions,
  timeout: duration("1s", "14d", "30m")
    .default("10m")
    .describe("How long a wave, a hook, a dependency or ill health may take before a person is called"),
  windows: z.array(syncWindow).default([]).describe("When new commits may and may not be applied"),
  apply: z
    .enum(["auto", "manual"])
    .default("auto")
    .describe("With manual, a new revision waits until its plan is approved"),
  onFailure: z
    .enum(["report", "rollback"])
    .optional()
    .describe("With rollback, a release that fails goes back to the last Healthy revision. Default: report"),
  rollbackWhen: z
    .enum(["degraded", "timedOut"])
    .optional()
    .describe("With timedOut, a Degraded member has until `timeout` to recover. Default: degraded"),
  ...healthOptions,
  restartOnConfigChange: z
    .boolean()
    .default(false)
    .describe("Whether a workload restarts when a ConfigMap or Secret of this sync that it uses changes"),
  ignore: z.array(ignoreRule).default([]).describe("Fields that Git sets at creation and others own afterwards"),
  editors: z
    .array(z.string().min(1))
    .default([])
    .describe("Globs of further field managers that count as people under `drift: strict`"),
  auditInterval: z
    .string()
    .refine(
      (text) => text === "off" || isDuration(text, "1s", "14d"),
      'must be "off" or a duration from 1s to 14d, such as 1h',
    )
    .default("1h")
    .describe("How often every member is checked by dry run, or `off`"),
});

export const syncSchema = z.strictObject({
  name: dnsLabel.describe("Names the sync and its status ConfigMap, `<name>-status`"),
  ...syncOptions.shape,
});

/** What fails the first form may be a template, and is checked once that is filled in. */
const templated = mapValues(pick(rendererSchemas, ["helm", "jsonnet", "plugin"]), (schema) =>
  z.union([schema, z.record(z.string(), z.unknown())], "must be a map of keys").optional(),
);

/** The file as it is written: `repo` may come from `defaults`. */
export const fileSchema = z.strictObject({
  $schema: z.string().optional().describe("For editors"),
  namespace: dnsLabel.default(DEFAULT_NAMESPACE).describe("Holds status, leases and the hash key. Created if missing"),
  ...agentOptions,
  ...clusterOptions,
  ...tenantOptions,
  ...onCallOptions,
  ...agentOnlyOptions,
  defaults: syncOptions
    .partial({ repo: true })
    .optional()
    .describe("Applies to every sync that does not say otherwise"),
  syncs: z.array(syncSchema.partial({ repo: true })).default([]),
  generators: z
    .array(
      syncOptions
        .partial({ repo: true })
        .omit({ path: true })
        .extend({ ...generatorOptions, ...templated })
        .superRefine(checkGenerator),
    )
    .default([])
    .describe("Each declares one sync for every folder, file or entry that it finds"),
});

export type SyncSettings = Omit<z.output<typeof syncSchema>, "limits"> & {
  readonly limits?: readonly SyncLimit[] | undefined;
  /** Set if an interpreted object declares it. */
  readonly lineage?: Lineage | undefined;
};

export interface GeneratorSettings {
  readonly of: Generator;
  /** Empty unless it has nothing but these patterns, so that each of its syncs is known by its folder. */
  readonly folders: readonly string[];
  readonly template: JsonObject;
  /** What relative paths in the template start from. */
  readonly home: string;
  /** Why its syncs do not get the password or token in `defaults.auth`, if they do not. */
  readonly withheld: string | undefined;
  /** Its sync for made-up parameters, which has what all its syncs share: repository, ref, credentials and timing. */
  readonly sample: SyncSettings;
}

/** A folder or a definition that gave no sync, or not the one that it asks for. */
export interface Refused {
  readonly origin: SyncOrigin;
  readonly why: string;
  /** Of a definition: the name that it means, and its text. */
  readonly name?: string | undefined;
  readonly text?: string | undefined;
  /** What it would run with, if that is known. */
  readonly settings: SyncSettings | undefined;
  /** Otherwise, each that it might run under. */
  readonly tenancies: readonly (Tenancy | undefined)[];
  /** The place that it would have in a rollout, whose later steps wait for it. */
  readonly step?: SyncSettings["step"];
  /** Of an interpreted object. */
  readonly unsupported?: readonly Unsupported[] | undefined;
}

type Written = z.output<typeof fileSchema>;

export interface Settings extends Partial<Omit<Written, "$schema" | "defaults" | "syncs" | "generators">> {
  /** The path that they were read from. For those inside manifests, its last part is their key in the ConfigMap. */
  readonly file?: string;
  readonly refused?: readonly Refused[];
  /** Those that are in force, by the name of their ConfigMap. */
  readonly definitions?: ReadonlyMap<
    string,
    { readonly sync: string; readonly text: string | undefined; readonly configMap: JsonObject }
  >;
  /** As written, for definitions. */
  readonly defaults?: JsonObject;
  readonly generators?: readonly GeneratorSettings[];
  readonly namespace: string;
  readonly syncs: readonly SyncSettings[];
}

/** Whether ConfigMaps in the agent's namespace may declare syncs: definitions, or the copies of interpreted objects. */
export function followsConfigMaps({ allowDefinitions = false, syncs, generators = [] }: Settings): boolean {
  return allowDefinitions || [...syncs, ...generators.map(({ sample }) => sample)].some((it) => it.interpret?.length);
}

export function jsonSchema(): object {
  return { title: "Setpoint settings", ...z.toJSONSchema(fileSchema, { io: "input", target: "draft-7" }) };
}
