// An agent whose settings file is not in the cluster has still left each sync's output settings beside its status.

import { groupBy, noop, pickBy, uniq } from "es-toolkit";
import pMap from "p-map";
import { HashKey } from "../applyset/hash-key.ts";
import { core, nameOf } from "../kube/api.ts";
import type { Cluster } from "../kube/cluster.ts";
import { secretNamedBy, type ClusterSecret } from "../model/cluster.ts";
import { toolOfCopy } from "../model/interpreted.ts";
import { textAt, type JsonObject } from "../model/json.ts";
import { COPY_LABELS, LABEL } from "../model/names.ts";
import { settingsHash } from "../settings/digests.ts";
import { restored } from "../settings/restore.ts";
import type { SyncSettings } from "../settings/schema.ts";
import { parseSync } from "../settings/validate.ts";
import { recordIn, reportIn } from "../status/document.ts";
import { Recipes } from "../status/recipes.ts";
import { SYNCS_AT_ONCE } from "../tree/walk.ts";
import { dryRunCluster } from "./dry-run-api.ts";

export interface Recalled {
  readonly name: string;
  /** Undefined if those that decide its output cannot be had. The others are the defaults, and it has no credentials. */
  readonly settings: SyncSettings | undefined;
  /** Whether the defaults are what it has. */
  readonly isExact: boolean;
  /** A pin holds these settings, and others are declared. */
  readonly isBehind: boolean;
  /** The entry of `clusters` that leads to its cluster. */
  readonly reachedBy: { readonly name: string; readonly kubeconfig: ClusterSecret } | undefined;
}

/** A sync needs a `repo` to be parsed, and the recipe then gives the real one. */
const REPLACED = { repo: "https://replaced.invalid" };

/** Every sync that has a status, but for orphans, those of interpreted objects and the `declared` ones. */
export async function recallSyncs(
  real: Cluster,
  namespace: string,
  declared: ReadonlyMap<string, unknown>,
  signal: AbortSignal,
): Promise<Recalled[]> {
  const cluster = dryRunCluster(real);
  const place = { cluster, namespace, signal, hashKey: new HashKey(cluster.api, namespace) };
  const configMaps = core("configmaps", namespace);
  const { items: copies } = await cluster.api.list(
    configMaps,
    { signal, selector: `${LABEL.definition}=${COPY_LABELS[LABEL.definition]}`, metadataOnly: true },
    (it) => ({ setId: textAt(it, "metadata", "labels", LABEL.partOf) ?? "", tool: toolOfCopy(nameOf(it)) }),
  );
  const copiesBySet = groupBy(copies, ({ setId }) => setId);
  const recall = async (status: JsonObject): Promise<Recalled[]> => {
    const [name, report] = [textAt(status, "metadata", "labels", LABEL.sync) ?? "", reportIn(status)];
    if (!report || report.activity === "orphaned" || report.object !== undefined || declared.has(name)) return [];
    const { source, attemptedSettings: id, ahead } = report;
    const recipe = id === undefined ? undefined : await new Recipes(place, name, () => status).get(id).catch(noop);
    const { serviceAccount, allowedNamespaces } = recordIn(status).tenancy ?? {};
    const { cluster: destination, driftMode: drift } = report;
    const made = copiesBySet[textAt(status, "metadata", "labels", LABEL.setId) ?? ""];
    const interpret = made && uniq(made.flatMap(({ tool }) => tool ?? [])).toSorted();
    const own = {
      name,
      cluster: destination,
      drift,
      interpret,
      serviceAccount,
      allowedNamespaces: allowedNamespaces?.slice(),
    };
    const parsed = parseSync(pickBy({ ...(recipe ? REPLACED : source), ...own }, (it) => it !== undefined));
    const plain = Array.isArray(parsed) ? undefined : parsed;
    const settings = plain && recipe ? restored(plain, { ...recipe, resolved: undefined }) : plain;
    const isExact = settings !== undefined && settingsHash(settings) === report.settingsHash;
    const kubeconfig = secretNamedBy(report.reached?.secret ?? "");
    const reachedBy = report.cluster !== undefined && kubeconfig ? { name: report.cluster, kubeconfig } : undefined;
    const isBehind = ahead?.settings !== undefined;
    return [{ name, settings: recipe || isExact ? settings : undefined, isExact, isBehind, reachedBy }];
  };
  const { items } = await cluster.api.list(configMaps, { signal, selector: LABEL.setId }, (it) => it);
  return (await pMap(items, recall, { concurrency: SYNCS_AT_ONCE, signal })).flat();
}
