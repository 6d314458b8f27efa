import { uniqBy } from "es-toolkit";
import type { ClusterFacts } from "../model/cluster-facts.ts";
import { textAt, type JsonObject } from "../model/json.ts";
import { selects } from "../model/selector.ts";
import type { Snapshot } from "../model/source.ts";
import { flattened, plainDialect, type Dialect } from "../render/generate/parameters.ts";
import { textAtPath } from "../render/generate/paths.ts";
import { setsOf, type Facts } from "../render/generate/sets.ts";
import { clusterParameters } from "../settings/per-cluster.ts";
import type { GeneratorSettings } from "../settings/schema.ts";
import { tidyPattern, withAliases, type Parameters } from "../settings/templates.ts";
import { matchingEntries } from "./folders.ts";

const PLAIN = plainDialect((scalar) => (typeof scalar === "object" || scalar === undefined ? "" : String(scalar)));

function withFolder<Set extends JsonObject>(set: Set): Set {
  const folder = textAt(set, "path")?.split("/").at(-1);
  return folder === undefined ? set : { folder, ...set };
}

const DIALECT: Dialect = { ...PLAIN, fill: (template, set) => PLAIN.fill(template, withAliases(withFolder(set))) };

/** A set of parameters for each sync of a generator. `open` is called only if it reads folders or files. */
export async function parametersOf(
  { of }: GeneratorSettings,
  open: () => Promise<Snapshot>,
  clusters: readonly ClusterFacts[],
  signal: AbortSignal,
): Promise<Parameters[]> {
  const facts: Facts = {
    matching: async (type, patterns) => matchingEntries(await open(), type, patterns.map(tidyPattern)),
    textOf: async (file) => textAtPath(await open(), file),
    // Two Secrets with one name give one sync, which then says so.
    clusters: (selector) =>
      uniqBy(
        clusters.filter(({ labels }) => selects(selector, labels)),
        ({ name }) => name,
      ).map(clusterParameters),
  };
  return (await setsOf(of, facts, DIALECT, signal)).map((set) => withFolder(flattened(set, DIALECT)));
}
