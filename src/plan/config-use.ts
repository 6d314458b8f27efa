import { uniq } from "es-toolkit";
import { keyOf, kindId, SECRET, type GroupKind } from "../model/identity.ts";
import { isObject, objectAt, valueAt, type Json, type JsonObject } from "../model/json.ts";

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
export function configUsedBy(podSpec: JsonObject, namespace: string): string[] {
  const within = (value: Json | undefined): string[] => {
    if (Array.isArray(value)) return value.flatMap(within);
    if (!isObject(value)) return [];
    return Object.entries(value).flatMap(([field, child]) => {
      if (FREE_FORM.has(field)) return [];
      const kind = field.startsWith("configMap") ? "ConfigMap" : /^secret|SecretRef$/.test(field) ? SECRET : undefined;
      const name = field === "secretName" ? child : (valueAt(child, "secretName") ?? valueAt(child, "name"));
      return kind && typeof name === "string" ? [keyOf({ group: "", kind, namespace, name })] : within(child);
    });
  };
  return uniq(within(podSpec)).toSorted();
}
