import * as z from "zod";
import type { Json, JsonObject } from "../../model/json.ts";
import type { SettingsDeclaration } from "../settings-declaration.ts";

const texts = z.record(z.string(), z.string());
const anyMap = z.record(z.string(), z.unknown()).transform((map): JsonObject => {
  // oxlint-disable-next-line typescript/no-unsafe-type-assertion -- Settings are read from YAML.
  return map as Record<string, Json>;
});

const requirement = z
  .strictObject({
    key: z.string().min(1),
    operator: z.enum(["In", "NotIn", "Exists", "DoesNotExist"]),
    values: z.array(z.string()).optional(),
  })
  .refine(
    ({ operator, values = [] }) => operator.endsWith("In") === values.length > 0,
    "must have values with In and NotIn, and none with another operator",
  );

export const selector = z
  .strictObject({ matchLabels: texts.optional(), matchExpressions: z.array(requirement).optional() })
  .meta({ id: "selector" });

export type Selector = z.output<typeof selector>;

/** Gives sets of parameters. It has exactly one of the keys in `KINDS`. */
export interface Generator {
  readonly list?: readonly JsonObject[] | undefined;
  readonly listYaml?: string | undefined;
  readonly folders?: readonly string[] | undefined;
  readonly files?: readonly string[] | undefined;
  readonly clusters?: Selector | undefined;
  readonly matrix?: readonly Generator[] | undefined;
  readonly merge?: readonly Generator[] | undefined;
  readonly mergeKeys?: readonly string[] | undefined;
  readonly prefix?: string | undefined;
  readonly flatList?: boolean | undefined;
  readonly values?: Readonly<Record<string, string>> | undefined;
  readonly selector?: Selector | undefined;
}

const KINDS = ["list", "folders", "files", "clusters", "matrix", "merge"] as const;

/** The keys of a generator, whose inner ones are `inner`. */
// oxlint-disable-next-line typescript/explicit-function-return-type -- It would repeat each schema.
export function generatorKeys(pattern: z.ZodType<string>, inner: z.ZodType<Generator>) {
  const patterns = z
    .array(pattern)
    .refine((all) => all.some((it) => !it.startsWith("!")), 'must have a pattern, such as "apps/*"')
    .optional();
  return {
    list: z.array(anyMap).optional().describe("Each entry is a set of parameters"),
    listYaml: z.string().optional().describe("More entries of `list`, as YAML text"),
    folders: patterns.describe("Globs from the repository's root. One that starts with `!` leaves folders out"),
    files: patterns.describe("The same for YAML or JSON files, each of which holds one set or a list of them"),
    clusters: selector.optional().describe("Each declared cluster whose labels this selector matches"),
    matrix: z
      .array(inner)
      .length(2, "must have two generators")
      .optional()
      .describe("Each set of the first generator with each of the second"),
    merge: z
      .array(inner)
      .min(2, "must have two generators or more")
      .optional()
      .describe("The sets of the first generator, overridden by those of the others with the same `mergeKeys`"),
    mergeKeys: z.array(z.string()).min(1).optional().describe("The parameters by which `merge` pairs sets"),
    prefix: z.string().optional().describe("Put before the parameter `path` of `folders` and `files`"),
    flatList: z.boolean().optional().describe("Whether all sets become one, with the list `clusters`"),
    values: texts.optional().describe("Templates, which add the parameters `values.<key>`"),
    selector: selector.optional().describe("Keeps only the sets whose parameters it matches"),
  };
}

/** A generator of syncs may have `clusters` beside another kind, which is short for a matrix of the two. */
export function inLongForm(generator: Generator): Generator {
  const { clusters, values, selector: kept, ...other } = generator;
  if (!clusters || !KINDS.some((it) => it !== "clusters" && generator[it])) return generator;
  return { matrix: [{ clusters }, other], values, selector: kept };
}

export function checkGenerator(generator: Generator, context: z.RefinementCtx): void {
  checkLongForm(inLongForm(generator) === generator ? generator : { ...generator, clusters: undefined }, context);
}

function checkLongForm(generator: Generator, context: z.RefinementCtx): void {
  const refuse = (message: string, ...path: string[]): void => context.addIssue({ code: "custom", path, message });
  if (KINDS.filter((it) => generator[it]).length !== 1) refuse(`must have exactly one of ${KINDS.join(", ")}`);
  if (generator.merge && !generator.mergeKeys) refuse("is required with merge", "mergeKeys");
  const owners = {
    listYaml: ["list"],
    mergeKeys: ["merge"],
    prefix: ["folders", "files"],
    flatList: ["clusters"],
  } as const;
  for (const key of ["listYaml", "mergeKeys", "prefix", "flatList"] as const)
    if (generator[key] !== undefined && !owners[key].some((it) => generator[it]))
      refuse(`goes only with ${owners[key].join(" or ")}`, key);
}

export function generatorSchema(pattern: z.ZodType<string>, id: string): z.ZodType<Generator> {
  const inner: z.ZodType<Generator> = z.lazy(() => schema);
  const schema = z.strictObject(generatorKeys(pattern, inner)).superRefine(checkLongForm).meta({ id });
  return schema;
}

/** A generator and all those inside it. */
export function allWithin(generator: Generator): Generator[] {
  return [generator, ...(generator.matrix ?? generator.merge ?? []).flatMap(allWithin)];
}

export const generator = generatorSchema(z.string().min(1), "objectGenerator");

const generate = z.strictObject({
  each: z
    .array(z.strictObject({ of: generator, template: anyMap }))
    .describe("For each set of parameters that the generator `of` gives, `template` is filled in to make one object"),
  patch: z.string().optional().describe("A template for YAML, which is merged over each object"),
  dialect: z.enum(["plain", "go"]).optional().describe("With go, templates are Go's, with Sprig. Default: plain"),
  missingKey: z.enum(["default", "error"]).optional().describe("Whether a Go template fails at a missing parameter"),
  clustersIn: z
    .array(z.string().min(1))
    .optional()
    .describe("The namespaces in which `clusters` looks for Argo CD's cluster Secrets. Default: argocd"),
  moreClusters: z
    .array(
      z.strictObject({ name: z.string(), server: z.string(), project: z.string(), labels: texts, annotations: texts }),
    )
    .optional()
    .describe("Further ones for `clusters`. An ApplicationSet is given those that the agent has"),
});

export type GenerateSettings = z.output<typeof generate>;

export const generateSettings = {
  schema: generate.optional().describe("Makes the objects from generators and templates, in place of reading `path`"),
} satisfies SettingsDeclaration<GenerateSettings>;
