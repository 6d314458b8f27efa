import { keyOf, kindId, NAMESPACE, type ObjectRef } from "../model/identity.ts";
import { isCopy, originalOf } from "../model/interpreted.ts";
import { valueAt, type JsonObject } from "../model/json.ts";
import { homeOf, userOf, isAllowed, type Tenancy } from "../model/tenancy.ts";
import type { Api } from "./api.ts";
import type { Call } from "./client.ts";
import type { Cluster } from "./cluster.ts";
import { ownCluster } from "./tenant.ts";

/** Whether another sync could write the object or, if `name` is empty, every one of its kind in its namespace. */
export type Reach = (tenancy: Tenancy | undefined, ref: ObjectRef) => Promise<boolean>;

const REVIEWS = { apiVersion: "authorization.k8s.io/v1", plural: "selfsubjectaccessreviews", namespace: "" };

/** Were a sync's word enough, any tenant could keep anyone's objects from being pruned by naming them. */
export function reachIn(cluster: Cluster, call: Call): Reach {
  const answers = new Map<string, Promise<boolean>>();
  return async (tenancy, written) => {
    if (!tenancy) return true;
    // The agent writes a copy, for any sync that may declare its object.
    const ref = isCopy(written) ? { group: "", kind: "", ...originalOf(written.name) } : written;
    const namespace = kindId(ref) === NAMESPACE ? ref.name : ref.namespace;
    if (!isAllowed(tenancy, namespace)) return false;
    const as = userOf(tenancy);
    if (!as || namespace === homeOf(tenancy) || tenancy.serviceAccount === cluster.tenant?.serviceAccount) return true;
    const question = `${as} ${keyOf(ref)}`;
    const answer = answers.get(question) ?? mayPatch(ownCluster(cluster), ref, { ...call, as, fence: undefined });
    answers.set(question, answer);
    return answer;
  };
}

/** With no clear no, the answer is yes: that keeps the object. */
async function mayPatch(cluster: Cluster, ref: ObjectRef, call: Call): Promise<boolean> {
  const { group, namespace, name } = ref;
  const resource = cluster.discovery.kind(kindId(ref))?.plural;
  if (resource === undefined) return true;
  return (
    (await reviewPatch(cluster.api, { group, resource, namespace, name }, call).catch(() =>
      call.signal.throwIfAborted(),
    )) ?? true
  );
}

/**
 * Whether a sync may declare an interpreted object. Outside its account's namespace that takes the right to write the
 * object itself, which RBAC can give with no CRD installed.
 */
export async function mayDeclare(cluster: Cluster, tenancy: Tenancy, ref: ObjectRef, call: Call): Promise<boolean> {
  const [{ group, kind, namespace }, as] = [ref, userOf(tenancy)];
  if (!isAllowed(tenancy, namespace)) return false;
  if (!as || namespace === homeOf(tenancy)) return true;
  const resource = `${kind.toLowerCase().replace(/y$/, "ie")}s`;
  return reviewPatch(ownCluster(cluster).api, { group, resource, namespace }, { ...call, as });
}

/** Asks the API server whether the caller may patch what `subject` names. */
export async function reviewPatch(api: Api, subject: JsonObject, call: Call): Promise<boolean> {
  const spec = { resourceAttributes: { verb: "patch", ...subject } };
  const answer = await api.create(
    REVIEWS,
    { apiVersion: REVIEWS.apiVersion, kind: "SelfSubjectAccessReview", spec },
    call,
  );
  return valueAt(answer, "status", "allowed") === true;
}
