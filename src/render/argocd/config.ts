// What Argo CD's ConfigMap `argocd-cm` means for Applications. Keys that are not named here serve only its page, logins and caches.

import { attempt, pickBy } from "es-toolkit";
import * as z from "zod";
import { isObject, objectAt, textAt, type Json, type JsonObject } from "../../model/json.ts";
import { matchesText } from "../../model/sync-limits.ts";
import { listSome } from "../../model/text.ts";
import { whyUnmatchable } from "../../objects/ownership/ignore-rules.ts";
import { parseJqPath } from "../../objects/ownership/jq-path.ts";
import { readInSteps } from "../yaml/reader.ts";
import { given } from "./options.ts";
import { readAs, type Finding } from "./source.ts";

export const CONFIG_MAP = "argocd-cm";

export interface Config {
  /** As the settings of these names. */
  readonly ignore: JsonObject[];
  readonly kindsAt: (server: string) => JsonObject;
  /** They refuse the kinds that have a field to ignore which cannot be told. */
  readonly limits: JsonObject[];
  /** Whether an Application is as healthy as its objects, so that the waves after it wait for those. */
  readonly awaitsApplications: boolean;
  /** Whether a project must name an account for each destination. */
  readonly needsAccount: boolean;
  readonly isOwnClusterOff: boolean;
  readonly globalProjects: z.output<typeof globalProjects>;
  readonly findings: readonly Finding[];
}

const texts = z.array(z.string()).nullish();
const anyMap = z.custom<JsonObject>(isObject, "must be a map of keys");
const filters = z.array(z.object({ apiGroups: texts, kinds: texts, clusters: texts }));
const differences = z.object({ jsonPointers: texts, jqPathExpressions: texts, managedFieldsManagers: texts });
const globalProjects = z.array(z.object({ projectName: z.string(), labelSelector: anyMap.nullish() }));

const CUSTOMIZATIONS = "resource.customizations";
const SPLIT_KEY = /^resource\.customizations\.(health|ignoreDifferences)\.(.+)$/;
const LOGINS = "These logins are not read. Move them into repository Secrets.";
const EFFECTS: Readonly<Record<string, string>> = {
  configManagementPlugins: "These are not run. Give the agent `plugins` of the same names.",
  repositories: LOGINS,
  "repository.credentials": LOGINS,
  "helm.repositories": LOGINS,
};
const SWITCHES = ["kustomize.enable", "helm.enable", "jsonnet.enable"];
const READ = new Set([
  CUSTOMIZATIONS,
  "resource.exclusions",
  "resource.inclusions",
  "globalProjects",
  "cluster.inClusterEnabled",
  "application.sync.impersonation.enabled",
  "application.sync.impersonation.enforced",
]);
/** Charts, and files anywhere in the repository, work with or without these. Setpoint has an order of its own. */
const HARMLESS_FLAG = /^--(enable-helm|load[-_]restrictor|reorder)$/;

/** The keys from which `configOf` makes anything but findings. */
export function decisiveKeys(data: JsonObject): JsonObject {
  return pickBy(data, (_, key) => READ.has(key) || SPLIT_KEY.test(key));
}

export function configOf(data: JsonObject): Config {
  const findings: Finding[] = [];
  const read = <T>(schema: z.ZodType<T>, key: string, text = textAt(data, key) ?? ""): T | undefined => {
    const [error, documents] = attempt(() => [...readInSteps(text, key)].flat());
    const value = documents?.[0]?.value ?? null;
    const result = error ? undefined : readAs(schema.nullable(), value, `data.${key}`);
    findings.push(...(result?.findings ?? [{ field: `data.${key}`, mistake: "is not YAML." }]));
    return result?.data ?? undefined;
  };

  const all = customizationsIn(data, read(anyMap, CUSTOMIZATIONS) ?? {});
  const [ignore, limits]: [JsonObject[], JsonObject[]] = [[], []];
  for (const { key, group, kind, text } of all.filter(({ type }) => type === "ignoreDifferences")) {
    const { jsonPointers, jqPathExpressions: jq, managedFieldsManagers: managers } = read(differences, key, text) ?? {};
    if (/.\*|\*./.test(kind) || !(jq ?? []).every(parseJqPath)) {
      const effect = "Only a whole kind, and jq's paths and `select`, are read. A sync with such an object fails.";
      findings.push({ field: `data.${key}`, effect, stops: false });
      limits.push({ name: `${key} of ${CONFIG_MAP}, which is not honoured`, deny: [{ group, kind }] });
      continue;
    }
    // These name nothing under Argo CD either.
    const fields = jsonPointers?.filter((it) => it.startsWith("/") && !whyUnmatchable(it, kind));
    const paths = given({ fields, jq, managers });
    if (Object.keys(paths).length > 0) ignore.push({ group, ...(kind !== "*" && { kind }), ...paths });
  }

  const checks = all.filter(({ type }) => type === "health");
  const ofApplications = checks.find(
    ({ group, kind, text }) => group === "argoproj.io" && kind === "Application" && /\bstatus\.health\b/.test(text),
  );
  const unrun = checks
    .filter((it) => it !== ofApplications)
    .map(({ group, kind }) => (group ? `${kind}.${group}` : kind));
  if (unrun.length > 0) {
    const effect = `Lua is not run, so Setpoint's own rules judge the health of ${listSome(unrun, 4)}. Write others as the root's \`healthRules\`.`;
    findings.push({ field: `data.${CUSTOMIZATIONS}.health`, effect, stops: false });
  }

  const [include, exclude] = ["inclusions", "exclusions"].map((it) => read(filters, `resource.${it}`));
  return {
    ignore,
    kindsAt: (server) => given({ include: kindsIn(include ?? [], server), exclude: kindsIn(exclude ?? [], server) }),
    limits,
    awaitsApplications: ofApplications !== undefined,
    needsAccount:
      data["application.sync.impersonation.enabled"] === "true" &&
      data["application.sync.impersonation.enforced"] !== "false",
    isOwnClusterOff: data["cluster.inClusterEnabled"] === "false",
    globalProjects: read(globalProjects, "globalProjects") ?? [],
    findings: [...findings, ...unreadKeys(data)],
  };
}

interface Customization {
  readonly key: string;
  readonly type: string;
  readonly group: string;
  readonly kind: string;
  readonly text: string;
}

/** A key of its own wins over an entry of the older, single key. */
function customizationsIn(data: JsonObject, joined: JsonObject): Customization[] {
  const byTarget = new Map<string, Customization>();
  const add = (key: string, type: string, target: string, text: Json | undefined): void => {
    const [kind = "", group = ""] = target.split("/").toReversed();
    if (typeof text === "string" && text.trim()) byTarget.set(`${type} ${target}`, { key, type, group, kind, text });
  };
  for (const [target, it] of Object.entries(joined)) {
    add(CUSTOMIZATIONS, "health", target, objectAt(it)["health.lua"]);
    add(CUSTOMIZATIONS, "ignoreDifferences", target, objectAt(it).ignoreDifferences);
  }
  for (const [key, text] of Object.entries(data)) {
    const [, type, target] = SPLIT_KEY.exec(key) ?? [];
    if (type && target) add(key, type, target === "all" ? "*/*" : target.replace("_", "/"), text);
  }
  return [...byTarget.values()];
}

function kindsIn(all: z.output<typeof filters>, server: string): string[] {
  const orAny = (list: string[] | null | undefined): string[] => (list?.length ? list : ["*"]);
  return all
    .filter(({ clusters }) => orAny(clusters).some((it) => matchesText(it, server)))
    .flatMap(({ apiGroups, kinds }) => {
      // Only a group may be a glob.
      const whole = orAny(kinds).filter((it) => /^(\*|\w+)$/.test(it));
      return orAny(apiGroups).flatMap((group) => whole.map((kind) => `${group}/${kind}`));
    });
}

function unreadKeys(data: JsonObject): Finding[] {
  const flags = (textAt(data, "kustomize.buildOptions") ?? "").match(/(?<!\S)--[\w-]+/g) ?? [];
  const unpassed = flags.filter((it) => !HARMLESS_FLAG.test(it));
  const effects = {
    ...pickBy(EFFECTS, (_, key) => !/^\s*(\[\]|\{\})?\s*$/.test(textAt(data, key) ?? "")),
    ...Object.fromEntries(
      SWITCHES.filter((key) => data[key] === "false").map((key) => [key, "Such sources are rendered all the same."]),
    ),
    ...(unpassed.length > 0 && {
      "kustomize.buildOptions": `kustomize runs without ${listSome(unpassed, 4)}, and fails at any plugin.`,
    }),
  };
  return Object.entries(effects).map(([key, effect]) => ({ field: `data.${key}`, effect, stops: false }));
}
