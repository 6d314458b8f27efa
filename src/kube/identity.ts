import { listAt, textAt } from "../model/json.ts";
import { core, uidOf, type Api } from "./api.ts";
import type { Call } from "./client.ts";
import { ApiError, tolerate } from "./errors.ts";

export const RBAC = "rbac.authorization.k8s.io";

/** Every cluster has it from its first moment to its last. */
export const KUBE_SYSTEM = core("namespaces", "", "kube-system");

/** What tells a cluster from every other, whatever its address. */
export async function readClusterId(api: Api, call: Call): Promise<string> {
  const id = uidOf(await api.get(KUBE_SYSTEM, { ...call, metadataOnly: true }));
  if (!id) throw new ApiError(404, "it has no Namespace kube-system");
  return id;
}

/** The user that the API server takes the agent for. */
export interface Self {
  readonly username: string;
  readonly groups: readonly string[];
  readonly account: { readonly namespace: string; readonly name: string } | undefined;
}

/** A binding to these says nothing about the agent in particular. */
const EVERYONE = new Set(["system:authenticated", "system:serviceaccounts"]);

export async function whoAmI(api: Api, call: Call): Promise<Self> {
  const reviews = { apiVersion: "authentication.k8s.io/v1", plural: "selfsubjectreviews", namespace: "" };
  const review = await api
    .create(reviews, { apiVersion: reviews.apiVersion, kind: "SelfSubjectReview" }, call)
    .catch(tolerate(403, 404));
  const username = textAt(review, "status", "userInfo", "username") ?? "";
  const groups = listAt(review, "status", "userInfo", "groups").filter((it) => typeof it === "string");
  const [, namespace, name] = /^system:serviceaccount:(.+):(.+)$/.exec(username) ?? [];
  return {
    username,
    groups: groups.filter((it) => !EVERYONE.has(it)),
    account: namespace && name ? { namespace, name } : undefined,
  };
}
