import { posix, resolve } from "node:path";
import didYouMean from "didyoumean2";
import { omit, union } from "es-toolkit";
import * as z from "zod";
import { withAbsoluteTargets } from "../agent-only/mirrors.ts";
import { withAbsoluteFiles } from "../inputs/settings.ts";
import { remoteOf } from "../model/cluster.ts";
import { isObject, listAt, objectAt, textAt, type Json, type JsonObject } from "../model/json.ts";
import { tenancyOf } from "../model/tenancy.ts";
import { printable } from "../model/text.ts";
import { allWithin, inLongForm, type Generator } from "../render/generate/settings.ts";
import { tokenOriginOf, whyWithheld, withholding } from "./default-auth.ts";
import { parameterOptions, rolloutSteps } from "./fleet.ts";
import { defaultsFor, needsRepo, withChartAsRepo, withOtherRepos } from "./helm.ts";
import { choosingVariablesIn, templateFor, type PerCluster } from "./per-cluster.ts";
import { fileSchema, syncSchema, type GeneratorSettings, type Settings, type SyncSettings } from "./schema.ts";
import { fillTemplate, folderParameters, tidyPattern, type Mistake, type Parameters } from "./templates.ts";
import { looseFences, withFullAccount } from "./tenancy.ts";

const TYPE_NAMES: Record<string, string> = {
  string: "text",
  boolean: "true or false",
  array: "a list",
  object: "a map of keys",
  record: "a map of keys",
};

const wording: z.core.$ZodErrorMap = (issue) => {
  if (issue.code === "invalid_value") return `must be one of ${issue.values.join(", ")}`;
  // `explain` makes the suggestion, from the keys that belong here.
  if (issue.code === "unrecognized_keys" && issue.inst instanceof z.ZodObject)
    return Object.keys(issue.inst.shape).join();
  if (issue.code === "invalid_key") return issue.issues[0]?.message;
  if (issue.code === "too_small") return "must not be empty";
  if (issue.code !== "invalid_type") return undefined;
  return issue.input === undefined ? "is required" : `must be ${TYPE_NAMES[issue.expected] ?? issue.expected}`;
};

/** `folder` is what relative repository paths start from. */
export function validate(input: Json | undefined, folder: string): Settings | Mistake[] {
  const file = fileSchema.safeParse(input, { error: wording });
  if (!file.success) return file.error.issues.flatMap(explain);

  const { defaultServiceAccount: serviceAccount } = file.data;
  const defaults = { ...(serviceAccount && { serviceAccount }), ...objectAt(input, "defaults") };
  const mistakes = looseFences(file.data, defaults);
  const tokenOrigin = tokenOriginOf(defaults, input);
  const each = <T extends object>(key: string, parse: (entry: JsonObject, withheld?: string) => T | Mistake[]): T[] =>
    listAt(input, key).flatMap((written, index) => {
      const entry = objectAt(written);
      // A generator's `path` and `cluster` are those that it finds, unless it says otherwise itself.
      const found = key === "generators" ? ["path", ...(hasClusters(parametersIn(entry)) ? ["cluster"] : [])] : [];
      const inherited = omit<JsonObject, string>(defaults, found);
      const result = parse(withDefaults(entry, inherited), whyWithheld(entry, defaults, tokenOrigin));
      if (!Array.isArray(result)) return [result];
      mistakes.push(...result.map(({ path, message }) => ({ path: [key, index, ...path], message })));
      return [];
    });
  const names = new Set<string>();
  const syncs = each("syncs", (entry, withheld) => {
    const sync = parseSync(entry);
    if (Array.isArray(sync)) return sync;
    if (names.has(sync.name)) return [{ path: ["name"], message: "is already the name of an earlier sync" }];
    names.add(sync.name);
    return completed(withholding(asApplication(sync), withheld), folder);
  });
  let rollouts = 0;
  const generators = each("generators", (entry, withheld) =>
    parseGenerator(entry, { home: folder, withheld }, "steps" in entry ? rollouts++ : 0),
  );
  if (mistakes.length > 0) return mistakes;
  if (syncs.length + generators.length === 0 && !file.data.allowDefinitions)
    return [{ path: ["syncs"], message: "must list at least one sync" }];
  const rest = withAbsoluteFiles(omit(file.data, ["$schema", "defaults", "syncs", "generators"]), folder);
  const mirrors = rest.mirrors && { mirrors: withAbsoluteTargets(rest.mirrors, folder) };
  return { ...rest, ...mirrors, defaults, syncs, generators };
}

/** A root takes the place of an Application, so its kustomization may do what theirs may. */
function asApplication(sync: SyncSettings): SyncSettings {
  if (!sync.interpret?.includes("argocd") || tenancyOf(sync)) return sync;
  return { ...sync, kustomize: { remoteBases: "network", helmCharts: true, ...sync.kustomize } };
}

export function withDefaults(sync: JsonObject, allDefaults: JsonObject): JsonObject {
  const defaults = defaultsFor(sync, allDefaults);
  const hasOwnTiming = "interval" in sync || "schedule" in sync;
  const labels = isObject(sync.labels) && { labels: { ...objectAt(defaults, "labels"), ...sync.labels } };
  // Protecting one more kind must not lift the protection of the others.
  const kinds = Array.isArray(sync.protectKinds) && {
    protectKinds: union(sync.protectKinds, listAt(defaults, "protectKinds")),
  };
  return { ...(hasOwnTiming ? omit(defaults, ["interval", "schedule"]) : defaults), ...sync, ...labels, ...kinds };
}

export function parseSync(entry: JsonObject): SyncSettings | Mistake[] {
  const sync = syncSchema.safeParse(withChartAsRepo(entry), { error: wording });
  if (!sync.success) return sync.error.issues.flatMap(explain);
  const needy = needsRepo(sync.data);
  if (needy) return [{ path: ["repo"], message: `is required with ${needy}` }];
  const { sources = [], helm } = sync.data;
  const taken = sources.findIndex(({ name }) => Object.hasOwn(helm?.valuesRepos ?? {}, name));
  if (taken >= 0) return [{ path: ["sources", taken, "name"], message: "is already that of one of helm.valuesRepos" }];
  if (remoteOf(sync.data) !== undefined && sync.data.interpret?.length)
    return [
      { path: ["interpret"], message: "is only for a sync in the agent's own cluster. Its objects may name others" },
    ];
  return "interval" in entry && "schedule" in entry
    ? [{ path: ["schedule"], message: "cannot be combined with interval; keep one of them" }]
    : sync.data;
}

export function completed(sync: SyncSettings, folder: string): SyncSettings {
  const located = withOtherRepos(sync, (it) => ({ ...it, repo: absoluteRepo(it.repo, folder) }));
  const full = withAbsoluteFiles(withFullAccount(located), folder);
  const sources = full.sources?.map((it) => (it.path === undefined ? it : { ...it, path: normalPath(it.path) }));
  return { ...full, ...(sources && { sources }), path: normalPath(sync.path), repo: absoluteRepo(sync.repo, folder) };
}

export interface Generating extends GeneratorSettings {
  /** Set if it has `clusters`. */
  readonly perCluster?: PerCluster | undefined;
}

type Template = Pick<Generating, "template" | "home" | "withheld" | "perCluster">;

/** As `fillTemplate`, with what a cluster adds. */
export function filledIn(
  { template, perCluster }: Template,
  set: Parameters,
  otherwise?: string,
): ReturnType<typeof fillTemplate> {
  if (!perCluster || !("cluster.own" in set)) return fillTemplate(template, set, otherwise);
  const { entry, mistakes } = fillTemplate(templateFor(template, set, perCluster), set, otherwise);
  const isOwn = set["cluster.own"] === "true" && entry.cluster === set.cluster;
  return { entry: isOwn ? omit(entry, ["cluster"]) : entry, mistakes };
}

/** The sync for one folder, or for one set of parameters. `otherwise` is as for `fillTemplate`. */
export function generatedSync(
  generator: Template,
  from: string | Parameters,
  otherwise?: string,
): SyncSettings | Mistake[] {
  const { home, withheld } = generator;
  const { entry, mistakes } = filledIn(generator, typeof from === "string" ? folderParameters(from) : from, otherwise);
  const sync = mistakes.length > 0 ? mistakes : parseSync(entry);
  return Array.isArray(sync) ? sync : completed(withholding(sync, withheld), home);
}

function parametersIn(entry: JsonObject): Generator {
  return inLongForm(z.object(parameterOptions).parse(entry));
}

export function hasClusters(generator: Generator): boolean {
  return allWithin(generator).some(({ clusters }) => clusters);
}

function parseGenerator(
  entry: JsonObject,
  { home, withheld }: Pick<GeneratorSettings, "home" | "withheld">,
  earlierRollouts: number,
): Generating | Mistake[] {
  const keys = Object.keys(parameterOptions).filter((key) => key in entry);
  const [of, steps] = [parametersIn(entry), rolloutSteps.parse(entry.steps)];
  const template = omit(entry, [...keys, "steps"]);
  if (steps && !hasClusters(of)) return [{ path: ["steps"], message: "goes only with clusters" }];
  if (steps && "step" in entry) return [{ path: ["step"], message: "cannot be combined with steps; keep one of them" }];
  if (hasClusters(of) && allWithin(of).some(({ flatList }) => flatList))
    return [{ path: ["flatList"], message: "would leave a sync with no cluster of its own" }];
  const choosing = choosingVariablesIn(JSON.stringify(of));
  const perCluster = hasClusters(of) && { perCluster: { choosing, steps, earlierRollouts } };
  const isByFolder = keys.length === 1 && !("path" in entry);
  const folders = isByFolder ? (of.folders ?? []).map(tidyPattern) : [];
  const levels = Math.min(...folders.filter((it) => !it.startsWith("!")).map((it) => it.split("/").length));
  const sample =
    folders.length > 0
      ? generatedSync({ template, home, withheld }, `${"a/".repeat(levels - 1)}a`)
      : generatedSync({ template, home, withheld }, {}, "1");
  if (Array.isArray(sample)) return sample;
  const what = perCluster ? "cluster" : "folder";
  return (textAt(template, "name") ?? "{{").includes("{{")
    ? { of, folders, template, home, withheld, ...perCluster, sample: { ...sample, serviceAccount: undefined } }
    : [{ path: ["name"], message: `must differ from ${what} to ${what}, as in "app-{{${what}}}"` }];
}

function explain(issue: z.core.$ZodIssue): Mistake[] {
  if (issue.code !== "unrecognized_keys") return [{ path: issue.path, message: issue.message }];
  const known = issue.message.split(",");
  return issue.keys.map((key) => {
    const candidates = known.filter((candidate) => candidate !== key);
    const nearest = didYouMean(key, candidates);
    const hint = nearest ? `did you mean "${nearest}"?` : `the keys here are ${candidates.join(", ")}`;
    return { path: [...issue.path, printable(key, 80)], message: `is not a setting; ${hint}` };
  });
}

export function normalPath(path: string): string {
  return posix.join("/", path.replaceAll("\\", "/")).replace(/\/$/, "").slice(1) || ".";
}

export function isRemote(repo: string): boolean {
  return /^[^/]{2,}:/.test(repo);
}

export function absoluteRepo(repo: string, folder: string): string {
  return isRemote(repo) ? repo : resolve(folder, repo);
}
