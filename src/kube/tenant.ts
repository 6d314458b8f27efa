import { objectAt, textAt, type JsonObject } from "../model/json.ts";
import { LABEL } from "../model/names.ts";
import { DEFINITION_KEY, isAllowed, signedBy, tenancyOf, userOf, type Tenancy } from "../model/tenancy.ts";
import type { Api, ApiCall, Collection, Sender } from "./api.ts";
import type { ApiRequest, Call } from "./client.ts";
import type { Cluster } from "./cluster.ts";
import { OutsideAllowedNamespaces, tolerate } from "./errors.ts";

const DISCOVERY = /^\/(?:api|apis\/[^/]+)\/[^/]+$/;
const CONFIG_MAPS = /^\/api\/v1\/namespaces\/[^/]+\/configmaps\b/;
const NAMESPACED = /^\/(?:api|apis\/[^/]+)\/[^/]+\/namespaces\/([^/]+)/;

/** Every request goes out as the tenant or not at all, so that no caller can forget to say so. */
function senderAs(client: Sender, tenancy: Tenancy): Sender {
  const admit = ({ path: target, body }: ApiRequest, call: Call): Call => {
    const path = target.replace(/\?.*/s, "");
    const created = path === "/api/v1/namespaces" ? textAt(body, "metadata", "name") : undefined;
    const namespace = created ?? NAMESPACED.exec(path)?.[1] ?? "";
    if (DISCOVERY.test(path) || isAllowed(tenancy, namespace)) return { ...call, as: userOf(tenancy) };
    throw new OutsideAllowedNamespaces(namespace, tenancy.allowedNamespaces);
  };
  return {
    throttle: client.throttle,
    watchSeconds: client.watchSeconds,
    noteSilence: () => client.noteSilence(),
    send: async (request, call) => client.send(signed(request, tenancy), admit(request, call)),
    open: async (request, call) => client.open(request, admit(request, call)),
  };
}

/** Whatever could become a definition says who wrote it. Up here, no manifest and no `ignore` rule can unsay that. */
function signed(request: ApiRequest, tenancy: Tenancy): ApiRequest {
  const { path, body } = request;
  const isDefinition =
    DEFINITION_KEY in objectAt(body, "data") || LABEL.definition in objectAt(body, "metadata", "labels");
  if (!isDefinition || !CONFIG_MAPS.test(path)) return request;
  return { ...request, body: signedBy(tenancy, objectAt(body)) };
}

export function apiAs(api: Api, tenancy: Tenancy): Api {
  return tenancyOf(tenancy) ? api.through(senderAs(api.client, tenancy)) : api;
}

/** The cluster as the agent itself has it. */
export function ownCluster(cluster: Cluster): Cluster {
  return cluster.tenant?.own ?? cluster;
}

/**
 * For a listing that protects something: what the sync's account may not see, the agent's own may. Undefined if both
 * are answered with one of the `refusals`.
 */
export async function listAsTenantThenAgent<T>(
  cluster: Cluster,
  collection: Collection,
  call: ApiCall,
  keep: (item: JsonObject) => T,
  refusals = [403],
): Promise<T[] | undefined> {
  for (const api of new Set([cluster.api, ownCluster(cluster).api])) {
    const listing = await api.list(collection, call, keep).catch(tolerate(...refusals));
    if (listing) return listing.items;
  }
  return undefined;
}

/** The cluster as a tenant may use it. Connections and discovery stay the agent's. */
export function clusterAs(cluster: Cluster, settings: Tenancy): Cluster {
  const [own, tenancy] = [ownCluster(cluster), tenancyOf(settings)];
  if (!tenancy) return own;
  const api = apiAs(own.api, tenancy);
  return { ...own, api, namespaces: own.namespaces.createdBy(api, tenancy), tenant: { ...tenancy, own } };
}
