import { attempt } from "es-toolkit";
import type { Call } from "../kube/client.ts";
import type { Cluster } from "../kube/cluster.ts";
import { addressOf } from "../kube/discovery.ts";
import { tolerate } from "../kube/errors.ts";
import type { Reach } from "../kube/reach.ts";
import type { Desired } from "../model/desired.ts";
import { keyOf, kindId, type ObjectRef } from "../model/identity.ts";
import type { JsonObject } from "../model/json.ts";
import type { Live } from "../model/live.ts";
import type { Manifest } from "../model/manifest.ts";
import type { Tenancy } from "../model/tenancy.ts";
import { needsOf, productOf, type Need } from "../plan/config-need.ts";
import { isConfig, podSpecsIn } from "../plan/config-use.ts";
import { isEverApplied } from "../plan/hook-markers.ts";

/** An object that a sync declares, with its manifest if the sync could be rendered. */
export type Declared = ObjectRef & Partial<Pick<Desired, "manifest" | "mode">>;

interface Declarer {
  readonly sync: string;
  readonly tenancy?: Tenancy | undefined;
  readonly refs: ReadonlyMap<string, Declared>;
}

interface Declarers {
  readonly cluster: Cluster;
  readonly own: Declarer;
  readonly siblings: readonly Declarer[];
}

/** The stale ConfigMaps and Secrets that some declared workload cannot start without, by key. */
export async function needsAmong(
  stale: readonly Live[],
  { cluster, own, siblings }: Declarers,
  reaches: Reach,
  call: Call,
): Promise<Map<string, Need>> {
  const configs = stale.filter(isConfig);
  if (configs.length === 0) return new Map();
  const [keys, namespaces] = [new Set(configs.map(keyOf)), new Set(configs.map(({ namespace }) => namespace))];
  const users = new Map<string, Omit<Need, "maker">>();
  const makers = new Map<string, ObjectRef>();
  for (const { sync, tenancy, refs } of [own, ...siblings]) {
    for (const ref of refs.values()) {
      if (!namespaces.has(ref.namespace) || !ref.manifest) continue;
      const body = await asItRuns(ref, ref.manifest.body, cluster, call);
      const needed = needsOf(ref, body).filter((key) => keys.has(key) && !users.has(key));
      const product = productOf(ref, body) ?? "";
      if ((needed.length === 0 && !keys.has(product)) || isNeverRun(ref.manifest)) continue;
      if (!(await reaches(tenancy, ref))) continue;
      for (const key of needed) users.set(key, { user: ref, sync: sync === own.sync ? undefined : sync });
      makers.set(product, ref);
    }
  }
  return new Map(Array.from(users, ([key, need]) => [key, { ...need, maker: makers.get(key) }]));
}

/** Another sync's hook may have a marker that cannot be read. */
function isNeverRun(manifest: Manifest): boolean {
  return attempt(() => isEverApplied(manifest))[1] === false;
}

/** A workload that Git's changes do not reach goes on using what it was created with. */
async function asItRuns(ref: Declared, body: JsonObject, { api, discovery }: Cluster, call: Call): Promise<JsonObject> {
  const isLeftAlone = (ref.mode === "create-only" || ref.mode === "ignore") && podSpecsIn(body).length > 0;
  const kind = isLeftAlone && discovery.kind(kindId(ref));
  return (kind && (await api.get(addressOf(kind, ref), call).catch(tolerate(403)))) || body;
}
