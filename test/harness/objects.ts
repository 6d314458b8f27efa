import { mapValues, toMerged } from "es-toolkit";

export interface KubeObject {
  apiVersion: string;
  kind: string;
  metadata: { name: string; namespace?: string; [field: string]: any };
  [field: string]: any;
}

type Strings = Record<string, string>;

/** `namespace`, `labels`, `annotations` and `finalizers` go into the metadata; the rest is merged into the object. */
export type Extra = Record<string, any>;

export function object(apiVersion: string, kind: string, name: string, fields = {}, extra: Extra = {}): KubeObject {
  const { namespace: inNamespace, labels, annotations, finalizers, ...rest } = extra;
  const given = Object.entries({ name, namespace: inNamespace, labels, annotations, finalizers });
  const metadata = Object.fromEntries(given.filter(([, value]) => value !== undefined)) as KubeObject["metadata"];
  return toMerged({ apiVersion, kind, metadata, ...fields }, rest);
}

const RBAC = "rbac.authorization.k8s.io";
const IMAGE = "registry.example/app:1";
const base64 = (value: string) => Buffer.from(value).toString("base64");

export const namespace = (name: string, extra?: Extra) => object("v1", "Namespace", name, {}, extra);

export const serviceAccount = (name: string, extra?: Extra) => object("v1", "ServiceAccount", name, {}, extra);

export const configMap = (name: string, data: Strings = { key: "value" }, extra?: Extra) =>
  object("v1", "ConfigMap", name, { data }, extra);

/** Takes plain values, and writes them as `data`. */
export const secret = (name: string, values: Strings = { password: "not-a-real-one" }, extra?: Extra) =>
  object("v1", "Secret", name, { data: mapValues(values, base64) }, extra);

export function service(name: string, { port = 80, ...extra }: Extra = {}) {
  const spec = { selector: { app: name }, ports: [{ name: "http", port, targetPort: 8080 }] };
  return object("v1", "Service", name, { spec }, extra);
}

/** `container` is merged into its one container, `app`. `replicas` is left out unless given. */
export function deployment(name: string, { image = IMAGE, replicas, container, ...extra }: Extra = {}) {
  const spec = {
    ...(replicas === undefined ? {} : { replicas }),
    selector: { matchLabels: { app: name } },
    template: { metadata: { labels: { app: name } }, spec: { containers: [{ name: "app", image, ...container }] } },
  };
  return object("apps/v1", "Deployment", name, { spec }, extra);
}

export function job(name: string, { image = IMAGE, ...extra }: Extra = {}) {
  const spec = { template: { spec: { restartPolicy: "Never", containers: [{ name: "app", image }] } } };
  return object("batch/v1", "Job", name, { spec }, extra);
}

export function persistentVolumeClaim(name: string, extra?: Extra) {
  const spec = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };
  return object("v1", "PersistentVolumeClaim", name, { spec }, extra);
}

export const clusterRole = (name: string, rules: object[] = [], extra?: Extra) =>
  object(`${RBAC}/v1`, "ClusterRole", name, { rules }, extra);

const grant = (role: string, subject: object) => ({
  roleRef: { apiGroup: RBAC, kind: "ClusterRole", name: role },
  subjects: [subject],
});

export const clusterRoleBinding = (name: string, role: string, subject: object, extra?: Extra) =>
  object(`${RBAC}/v1`, "ClusterRoleBinding", name, grant(role, subject), extra);

export const roleBinding = (name: string, role: string, subject: object, extra?: Extra) =>
  object(`${RBAC}/v1`, "RoleBinding", name, grant(role, subject), extra);

/** Accepts any fields. Tests share a cluster, so give each a group of its own, such as `${ns}.example.com`. */
export function crd(kind: string, group: string, { scope = "Namespaced", versions = ["v1"], ...extra }: Extra = {}) {
  const plural = `${kind.toLowerCase()}s`;
  const version = (name: string, index: number) => ({
    name,
    served: true,
    storage: index === 0,
    subresources: { status: {} },
    schema: { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } },
  });
  const spec = { group, scope, names: { kind, plural }, versions: versions.map(version) };
  return object("apiextensions.k8s.io/v1", "CustomResourceDefinition", `${plural}.${group}`, { spec }, extra);
}

export function customResource(definition: KubeObject, name: string, spec: object = { size: 1 }, extra?: Extra) {
  const { group, versions, names } = definition.spec;
  return object(`${group}/${versions[0].name}`, names.kind, name, { spec }, extra);
}
