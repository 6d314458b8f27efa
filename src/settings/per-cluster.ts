// What a generator with `clusters` adds to each sync: where it goes, its names, and its step of the rollout.

import { mapValues, pickBy } from "es-toolkit";
import { harmlessAnnotations, type ClusterFacts } from "../model/cluster-facts.ts";
import { digest } from "../model/digest.ts";
import { objectAt, textAt, type Json, type JsonObject } from "../model/json.ts";
import { selects } from "../model/selector.ts";
import type { RolloutStep } from "./fleet.ts";
import { clusterWord, fillTemplate, OF_CLUSTER, slug, withAliases, type Parameters } from "./templates.ts";

export interface PerCluster {
  /** The cluster's variables that choose other parameters, as in `folders: ["{{cluster.labels.env}}/*"]`. */
  readonly choosing: readonly string[];
  readonly steps?: readonly RolloutStep[] | undefined;
  /** How many earlier generators have steps. Their rollouts are others, even for the same folder. */
  readonly earlierRollouts: number;
}

const LABELS = "cluster.labels.";
const LONGEST = { sync: 63, release: 53 };

export function clusterParameters({ name, labels, annotations, isOwn }: ClusterFacts): JsonObject {
  const about = { own: String(isOwn), labels, annotations: harmlessAnnotations(annotations) };
  return { cluster: name, ...Object.fromEntries(Object.entries(about).map(([key, it]) => [`cluster.${key}`, it])) };
}

/** `written` is the text of all that gives the generator's parameters. */
export function choosingVariablesIn(written: string): string[] {
  const variables = Array.from(written.matchAll(/\{\{([^{}]*)\}\}/g), ([, it = ""]) => it.trim());
  return variables.filter((it) => OF_CLUSTER.test(it));
}

/** The template for the sync of one cluster. What it spells out stays. */
export function templateFor(template: JsonObject, set: Parameters, perCluster: PerCluster): JsonObject {
  const { cluster = "" } = set;
  const stem = stemOf(template, set);
  const common = commonName(template, set, perCluster) || "app";
  // The sync's own name would give each cluster other objects, and a render of its own.
  const released = (source: Json): JsonObject => ({
    ...objectAt(source),
    helm: { releaseName: within(LONGEST.release, common), ...objectAt(source, "helm") },
  });
  return {
    // No slug has two dashes in a row, so no two pairs give one name.
    name: within(LONGEST.sync, stem ? `${stem}--${clusterWord(cluster)}` : clusterWord(cluster)),
    cluster: "{{cluster}}",
    ...released(template),
    ...(Array.isArray(template.sources) && { sources: template.sources.map(released) }),
    ...stepOf(set, common, perCluster),
  };
}

/** What the default name says beside the cluster. */
function stemOf(template: JsonObject, set: Parameters): string {
  const fixed = (text = ""): string | undefined => text.split("/").findLast((it) => slug(it) && !it.includes("{{"));
  return slug(
    set.folder ?? set.name ?? fixed(textAt(template, "helm", "chart")) ?? fixed(textAt(template, "path")) ?? "",
  );
}

/** The sync's name, less all that comes from the cluster. It is the same for the syncs that differ only by that. */
function commonName(template: JsonObject, set: Parameters, { choosing }: PerCluster): string {
  const chosen = choosing.flatMap((it) => withAliases(set)[it] || []);
  const blank = mapValues(set, (text, key) =>
    OF_CLUSTER.test(key) || (key.startsWith("values.") && chosen.some((it) => text.includes(it)))
      ? ""
      : text
          .split("/")
          .filter((level) => !chosen.includes(level))
          .join("/"),
  );
  const name = slug(textAt(fillTemplate({ name: textAt(template, "name") ?? "" }, blank).entry, "name") ?? "");
  return name || stemOf(template, pickBy({ ...blank, folder: blank.path?.split("/").at(-1) ?? "" }, Boolean));
}

function stepOf(set: Parameters, common: string, { steps, earlierRollouts }: PerCluster): JsonObject {
  if (!steps) return {};
  const labels = Object.fromEntries(
    Object.entries(set).flatMap(([key, it]) => (key.startsWith(LABELS) ? [[key.slice(LABELS.length), it]] : [])),
  );
  const of = within(LONGEST.sync, earlierRollouts > 0 ? `${common}--${earlierRollouts + 1}` : common);
  const index = steps.findIndex(({ clusters = {} }) => selects(clusters, labels));
  // A cluster that no step names comes after all that one does.
  if (index < 0) return { step: { of, index: steps.length, atOnce: 1 }, ...soakOf(steps.at(-1)) };
  const atOnce = steps[index]?.atOnce;
  return { step: { of, index, ...(atOnce !== undefined && { atOnce }) }, ...soakOf(steps[index]) };
}

function soakOf(step: RolloutStep | undefined): JsonObject {
  return step?.soak === undefined ? {} : { soak: step.soak };
}

function within(length: number, name: string): string {
  if (name.length <= length) return name;
  return `${name.slice(0, length - 9).replace(/-+$/, "")}-${digest(name).toString("hex", 0, 4)}`;
}
