import { isOwnServer } from "../../clusters/declared.ts";
import { canonicalJson, shortDigest } from "../../model/digest.ts";
import { Selection } from "../programs/selection.ts";
import type { BuildResult, Tool } from "../tool.ts";
import { toYaml } from "../yaml/print.ts";
import { clusterSets, readArgocdClusters, type ArgocdClusters } from "./clusters.ts";
import { goDialect } from "./go-dialect.ts";
import { generatedObjects, withOwnServer } from "./objects.ts";
import { goText, plainDialect } from "./parameters.ts";
import { matchingPaths, textAtPath } from "./paths.ts";
import type { Facts } from "./sets.ts";
import { allWithin, type GenerateSettings } from "./settings.ts";

const OUTPUT = "generate (output)";

export function generateTool(settings: GenerateSettings = { each: [] }): Tool {
  const generators = settings.each.flatMap(({ of }) => allWithin(of));
  return async (_, context) => {
    const { snapshot, inputs, pause, signal } = context;
    const readsCluster = generators.some(({ clusters }) => clusters);
    const cluster: ArgocdClusters = readsCluster
      ? await readArgocdClusters(inputs, settings)
      : { described: [], secrets: [] };
    const run = async (): Promise<BuildResult[]> => {
      const facts: Facts = {
        matching: (type, patterns) => matchingPaths(snapshot, type, patterns, pause),
        textOf: (file) => textAtPath(snapshot, file),
        clusters: (selector) => clusterSets(cluster, selector),
      };
      const dialect =
        settings.dialect === "go" ? goDialect(settings.missingKey === "error", context) : plainDialect(goText);
      const names = cluster.described.flatMap(({ name, server }) => (isOwnServer(server) ? name : []));
      const objects = (await generatedObjects(settings, facts, dialect, signal)).map((it) => withOwnServer(it, names));
      const printed = objects.length > 0 ? [{ file: OUTPUT, bytes: Buffer.from(toYaml(objects)) }] : [];
      return [...printed, ...(readsCluster && !cluster.isUnknown ? [{ clusterSecrets: cluster.secrets }] : [])];
    };
    const commit = generators.some(({ folders, files }) => folders ?? files) ? snapshot.rootId : "";
    return { selection: new Selection(snapshot), digest: shortDigest(canonicalJson([commit, cluster]), 32), run };
  };
}
