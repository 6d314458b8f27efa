import { cloneDeep, deburr } from "es-toolkit";
import { digest } from "../model/digest.ts";
import { isObject, textAt, valueAt, type Json, type JsonObject } from "../model/json.ts";
import { listSome, printable } from "../model/text.ts";

export interface Mistake {
  readonly path: readonly PropertyKey[];
  readonly message: string;
}

/** What one sync of a generator is made from, by names such as `path[0]`. */
export type Parameters = Readonly<Record<string, string>>;

const TEMPLATED = [
  ["path"],
  ["name"],
  ["cluster"],
  ["targetNamespace"],
  ["serviceAccount"],
  ["allowedNamespaces"],
  ["labels"],
  ["dependsOn"],
  ["promoteFrom"],
  ["kustomize", "namespace"],
  ["substitute", "vars"],
  ["helm"],
  ["namespaceMetadata"],
  ["jsonnet"],
  ["plugin", "parameters"],
  ["plugin", "include"],
];

/** Where a parameter stays as it is. Anywhere else it is made fit for a Kubernetes name. */
const VERBATIM =
  /^(path|cluster|dependsOn\.(kind|condition|status|expression))$|^(substitute|jsonnet|plugin|namespaceMetadata\.annotations)\.|^helm\.(values|valuesFiles|set|setFrom|chart|version)(\.|$)|\.(file|env|key|ref)$/;
const OBJECT_NAME =
  /^(helm\.setFrom\..*|helm\.set\.from|(jsonnet|plugin)\..*\.(from|codeFrom))\.(secret|configMap|namespace)$/;
const ANY_VARIABLE = /\{\{(!?)(.*?)\}\}/g;
/** These often hold templates of their own, so only the known variables count there. */
const FREE_TEXT =
  /^(dependsOn\.expression|helm\.values|helm\.set\.value|jsonnet|plugin|namespaceMetadata\.annotations)(\.|$)/;
const INNERMOST_VARIABLE = /\{\{(!?)([^{}]*)\}\}/g;
const OF_FOLDER = /^(?:folder|path|path\[\d+\])$/;
export const OF_CLUSTER = /^(?:cluster$|cluster\.|metadata\.(?:labels|annotations)\.)/;
const SYNC_NAME = /^(name|dependsOn|promoteFrom)$/;
const CODE = /^(jsonnet\..*\.code|dependsOn\.expression)$/;
const LONGEST_CLUSTER_WORD = 40;

/** A cluster's parameters also go by the names that an ApplicationSet has for them, unless those are taken. */
export function withAliases<Set extends JsonObject>(set: Set): Set {
  if (!("cluster.own" in set)) return set;
  const aliases = Object.entries(set).flatMap(([key, it]) =>
    /^cluster\.(labels|annotations)\./.test(key) ? [[key.replace("cluster", "metadata"), it]] : [],
  );
  return { name: set.cluster, ...Object.fromEntries(aliases), ...set };
}

/** What stands for a cluster in a sync's name. No two have the same, whatever they are called. */
export function clusterWord(name: string): string {
  const word = slug(name);
  if (word === name && word.length <= LONGEST_CLUSTER_WORD) return word;
  // An ARN or a URL tells most at its end.
  return name && slug(`${word.slice(-24)}-${digest(name).toString("hex", 0, 3)}`);
}

/** Those that a generator with only `folders` gives. */
export function folderParameters(path: string): Parameters {
  const levels = path.split("/");
  return { path, folder: levels.at(-1) ?? "", ...Object.fromEntries(levels.map((it, at) => [`path[${at}]`, it])) };
}

export function tidyPattern(pattern: string): string {
  return pattern.replace(/^(!?)\.?\/+/, "$1").replace(/\/+$/, "");
}

export function slug(text: string): string {
  return deburr(text)
    .toLowerCase()
    .replaceAll(/[^a-z0-9]+/g, "-")
    .replaceAll(/^-|-$/g, "");
}

/** The entry of `syncs` that a generator's template gives. `otherwise` stands in for any parameter that is not given. */
export function fillTemplate(
  template: JsonObject,
  parameters: Parameters,
  otherwise?: string,
): { entry: JsonObject; mistakes: Mistake[] } {
  const name = "name" in parameters && !("folder" in parameters) ? "{{name}}" : "{{folder}}";
  const entry = cloneDeep({ name, ...("path" in parameters && { path: "{{path}}" }), ...template });
  const mistakes: Mistake[] = [];
  const [all, isForCluster] = [withAliases(parameters), "cluster.own" in parameters];
  const fill = (value: Json | undefined, path: readonly string[]): Json | undefined => {
    if (Array.isArray(value)) return value.map((it) => fill(it, path) ?? it);
    if (!isObject(value)) return typeof value === "string" ? fillText(value, path) : value;
    const keyOf = (key: string): string => (path[0] === "helm" ? fillText(key, path) : key);
    return Object.fromEntries(Object.entries(value).map(([key, it]) => [keyOf(key), fill(it, [...path, key])]));
  };
  const fillText = (written: string, path: readonly string[]): string => {
    const place = path.join(".");
    const isFree = FREE_TEXT.test(place);
    return written.replaceAll(isFree ? INNERMOST_VARIABLE : ANY_VARIABLE, (whole, escape: string, spaced: string) => {
      const variable = spaced.trim().replace(/(?<=^path\[)0+(?=\d)/, "");
      const given = textAt(all, variable);
      const isOfCluster = isForCluster && (OF_CLUSTER.test(variable) || (variable === "name" && !parameters.name));
      if (isFree && given === undefined && !OF_FOLDER.test(variable) && !isOfCluster && otherwise === undefined)
        return whole;
      if (escape) return `{{${spaced}}}`;
      const text = given ?? otherwise;
      const refuse = (why: string): string => {
        mistakes.push({ path, message: `has ${printable(whole, 80)}, ${why}` });
        return "";
      };
      if (isOfCluster && text === undefined && /\.(labels|annotations)\./.test(variable))
        return refuse(`and the cluster has no such ${variable.includes(".labels.") ? "label" : "annotation"}`);
      // Whoever can annotate a Secret must not get to write code.
      if (isOfCluster && CODE.test(place) && !/^[-\w.]*$/.test(text ?? ""))
        return refuse("whose value could be read as code. Pass it as text");
      if (isOfCluster && SYNC_NAME.test(place) && text !== undefined && !variable.includes("."))
        return clusterWord(text);
      if (text !== undefined) return VERBATIM.test(place) && !OBJECT_NAME.test(place) ? text : slug(text);
      const names = Object.keys(parameters);
      const known =
        names.length > 0 && names.every((it) => OF_FOLDER.test(it))
          ? "not {{folder}}, {{path}} or a level such as {{path[0]}}"
          : `none of its parameters (${printable(listSome(names, 12))})`;
      return refuse(`which is ${known}`);
    });
  };
  for (const path of TEMPLATED) {
    const [holder, key = ""] = [valueAt(entry, ...path.slice(0, -1)), path.at(-1)];
    if (isObject(holder) && key in holder) holder[key] = fill(holder[key], path);
  }
  return { entry, mistakes };
}
