import { pick, sortBy } from "es-toolkit";
import { core, nameOf, ONLY_IF_ABSENT, uidOf, versionOf, type Address, type ApiCall } from "../../kube/api.ts";
import type { Call } from "../../kube/client.ts";
import type { Cluster } from "../../kube/cluster.ts";
import { ApiError, hasCode, tolerate } from "../../kube/errors.ts";
import { rankOf } from "../../kube/feed.ts";
import { listAsTenantThenAgent } from "../../kube/tenant.ts";
import { digest } from "../../model/digest.ts";
import { SyncError } from "../../model/errors.ts";
import { SECRET } from "../../model/identity.ts";
import { textAt, type JsonObject } from "../../model/json.ts";
import { LABEL } from "../../model/names.ts";
import { contentOf } from "../../objects/body.ts";
import { droppedFrom, type Dropped } from "./chart-storage.ts";
import { pack, unpack } from "./memo.ts";
import { asDocument, idOf, objectsIn, templatedIn } from "./printed.ts";
import { renderIn, renderSecret } from "./saved-renders.ts";

const KEPT = "kept";

interface Place {
  readonly cluster: Cluster;
  /** Undefined for the agent's own. */
  readonly clusterId: () => Promise<string | undefined>;
}

/**
 * What a chart has stopped printing while its storage stays, with the passwords that the data was set up with. It is a
 * Secret beside the claims, which own it. So Kubernetes deletes it with them, whatever has become of the sync, and
 * it is written and read with the rights of the sync's own account.
 */
export class KeptValues {
  readonly #cluster: Cluster;
  readonly #clusterId: Place["clusterId"];
  readonly #likelyNamespaces: () => readonly string[];

  /** `likelyNamespaces` is for an output that does not tell the namespace of its release. */
  constructor({ cluster, clusterId }: Place, likelyNamespaces: () => readonly string[]) {
    this.#cluster = cluster;
    this.#clusterId = clusterId;
    this.#likelyNamespaces = likelyNamespaces;
  }

  /** Comes before a saved output is replaced or, with no `next`, deleted. False if it has to stay instead. */
  readonly keep = async (saved: Uint8Array, next: Uint8Array | undefined, call: Call): Promise<boolean> => {
    const before = await unpack(saved);
    // Guard: the random values of a saved output are kept for the storage that stays.
    if (!before || before.drawsRandom === false) return true;
    // The random values of one cluster are not kept in another.
    if (before.cluster !== (await this.#clusterId())) return true;
    const [objects, memo] = [await templatedIn(before.printed), await unpack(next)];
    const after = memo && {
      objects: await templatedIn(memo.printed),
      namespace: memo.namespace ?? this.#likelyNamespaces()[0] ?? "",
    };
    const namespaces = before.namespace === undefined ? this.#likelyNamespaces() : [before.namespace];
    let isKept = true;
    for (const dropped of namespaces.flatMap((namespace) => droppedFrom({ objects, namespace }, after))) {
      await this.#write(dropped, call).catch((error: unknown) => {
        if (!isRefusal(error)) throw error;
        if (next && dropped.objects.some(({ kind }) => kind === SECRET))
          // Guard: a Secret is not dropped unless a copy of it is kept.
          throw unkept(dropped, error);
        isKept = false;
      });
    }
    return isKept;
  };

  /** The object as it was when a chart last dropped it. */
  async find(object: JsonObject, namespace: string, call: Call): Promise<JsonObject | undefined> {
    const selector = `${LABEL.chartRender}=${KEPT}`;
    const listed = await this.#list(core("secrets", namespace), { ...call, selector, metadataOnly: true });
    for (const it of sortBy(listed ?? [], [(secret) => rankOf(versionOf(secret))]).toReversed()) {
      const secret = await this.#cluster.api.get(core("secrets", namespace, nameOf(it)), call).catch(tolerate(403));
      const memo = await unpack(secret && renderIn(secret));
      const found = memo && (await objectsIn(memo.printed)).find((kept) => idOf(kept) === idOf(object));
      if (found) return found;
    }
    return undefined;
  }

  async #write(dropped: Dropped, call: Call): Promise<void> {
    const { api } = this.#cluster;
    const { namespace } = dropped;
    const ownerReferences = await this.#storageOf(dropped, call);
    // With claims out of sight it gets no owner, and stays for good.
    if (ownerReferences ? ownerReferences.length === 0 : !dropped.namesClaims) return;
    const documents: string[] = [];
    for (const it of dropped.objects) documents.push(asDocument(await this.#asInUse(it, namespace, call)));
    const printed = { [KEPT]: documents.join("") };
    const bytes = await pack({ inputs: "", capabilities: undefined, looksOutside: false, secrets: [], printed }, KEPT);
    const name = `setpoint-${KEPT}-${digest(dropped.objects.map(idOf).toSorted().join()).toString("hex", 0, 5)}`;
    const [address, options] = [core("secrets", namespace, name), { ...call, metadataOnly: true }];
    const seen = await api.get(address, options);
    const secret = renderSecret({ name, labels: { [LABEL.chartRender]: KEPT }, ownerReferences }, bytes);
    await api.apply(address, secret, seen ? versionOf(seen) : ONLY_IF_ABSENT, options).catch(tolerate(404));
  }

  /** A volume can outlast its claim. Undefined if the claims cannot be listed. */
  async #storageOf({ namespace, hasClaim }: Dropped, call: Call): Promise<JsonObject[] | undefined> {
    const claims = await this.#list(core("persistentvolumeclaims", namespace), call);
    if (!claims) return undefined;
    const owners: JsonObject[] = [];
    for (const claim of claims.filter((it) => hasClaim(nameOf(it)))) {
      owners.push(asOwner("PersistentVolumeClaim", claim));
      const onlyName = textAt(claim, "spec", "volumeName");
      const volumes = onlyName ? await this.#list({ ...core("persistentvolumes", ""), onlyName }, call) : [];
      for (const volume of volumes ?? []) owners.push(asOwner("PersistentVolume", volume));
    }
    return owners;
  }

  /** An output is saved before it is applied, and so may hold a password that never came into use. */
  async #asInUse(object: JsonObject, namespace: string, call: Call): Promise<JsonObject> {
    const name = nameOf(object);
    if (object.kind !== SECRET || object.apiVersion !== "v1" || name === "") return object;
    const live = await this.#cluster.api.get(core("secrets", namespace, name), call).catch(tolerate(403));
    const manifest = { apiVersion: "v1", kind: SECRET, name, namespace, body: object, origin: { file: "", line: 0 } };
    return { ...contentOf(manifest, namespace), ...pick(live ?? {}, ["data"]) };
  }

  /** Undefined if neither the sync's account nor the agent may. */
  #list(collection: Address, call: ApiCall): Promise<JsonObject[] | undefined> {
    return listAsTenantThenAgent(this.#cluster, collection, call, (it) => it);
  }
}

function asOwner(kind: string, object: JsonObject): JsonObject {
  return { apiVersion: "v1", kind, name: nameOf(object), uid: uidOf(object) };
}

function isRefusal(error: unknown): error is ApiError {
  return error instanceof ApiError && ["ObjectRefused", "Forbidden"].includes(error.reason) && !hasCode(error, 409);
}

function unkept({ namespace }: Dropped, { reason, code }: ApiError): SyncError {
  // The server's own words may quote the Secret.
  const problem = `A chart drops its storage in ${namespace}, or a Secret that this may need, and the cluster answers ${code} to keeping a copy. Let the sync create the Secret setpoint-${KEPT}-* there, or delete the chart's saved output to go on without.`;
  return new SyncError(reason, problem, { retry: true });
}
