import { uniq } from "es-toolkit";
import type { Desired } from "../model/desired.ts";
import { formatRef, keyOf, kindId, SECRET, type GroupKind } from "../model/identity.ts";
import { isObject, listAt, objectAt, textAt, valueAt, type Json, type JsonObject } from "../model/json.ts";

const ROLLING = new Set(["Deployment.apps", "StatefulSet.apps", "DaemonSet.apps"]);
/** Their keys are the user's own, and may look like references. */
const FREE_FORM = new Set(["volumeAttributes", "options", "nodeSelector", "matchLabels", "metadata"]);

export function rollsOut(ref: GroupKind): boolean {
  return ROLLING.has(kindId(ref));
}

export function isConfig(ref: GroupKind): boolean {
  return kindId(ref) === "ConfigMap" || kindId(ref) === SECRET;
}

export function podSpecOf(workload: JsonObject): JsonObject {
  return objectAt(workload, "spec", "template", "spec");
}

/** The keys of the ConfigMaps and Secrets that a pod reads: in volumes, projections and any container's environment. */
export function configUsedBy(podSpec: JsonObject, namespace: string, { optional = true } = {}): string[] {
  const within = (value: Json | undefined): string[] => {
    if (Array.isArray(value)) return value.flatMap(within);
    if (!isObject(value)) return [];
    return Object.entries(value).flatMap(([field, child]) => {
      if (FREE_FORM.has(field) || (!optional && valueAt(child, "optional") === true)) return [];
      const kind = field.startsWith("configMap") ? "ConfigMap" : /^secret|SecretRef$/.test(field) ? SECRET : undefined;
      const name = field === "secretName" ? child : (valueAt(child, "secretName") ?? valueAt(child, "name"));
      return kind && typeof name === "string" ? [keyOf({ group: "", kind, namespace, name })] : within(child);
    });
  };
  return uniq(within(podSpec)).toSorted();
}

/** A declared object whose pods cannot start without it, by the key of the ConfigMap or Secret. */
export function configNeededBy(declared: Iterable<Desired>, namespaces: ReadonlySet<string>): Map<string, string> {
  const needers = new Map<string, string>();
  for (const it of namespaces.size > 0 ? declared : []) {
    const { namespace, manifest } = it;
    if (!namespaces.has(namespace)) continue;
    const pod = anyPodSpecOf(it, manifest.body);
    const pullSecrets = listAt(pod, "imagePullSecrets").map((secret) =>
      keyOf({ group: "", kind: SECRET, namespace, name: textAt(secret, "name") ?? "" }),
    );
    for (const key of [...configUsedBy(pod, namespace, { optional: false }), ...pullSecrets])
      needers.set(key, formatRef(it));
  }
  return needers;
}

function anyPodSpecOf(kind: GroupKind, body: JsonObject): JsonObject {
  if (kindId(kind) === "Pod") return objectAt(body, "spec");
  return podSpecOf(kindId(kind) === "CronJob.batch" ? objectAt(body, "spec", "jobTemplate") : body);
}
