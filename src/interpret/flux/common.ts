// The fields that mean the same in a Kustomization and in a HelmRelease.

import { pick, pickBy } from "es-toolkit";
import { clusterNameOf, secretNamedBy } from "../../model/cluster.ts";
import { FLUX_ACCOUNTS, FLUX_SYSTEM, referredBy } from "../../model/flux.ts";
import { syncNameOf } from "../../model/interpreted.ts";
import { isObject, listAt, objectAt, textAt, type Json, type JsonObject } from "../../model/json.ts";
import { asJson } from "../../settings/output.ts";
import type { Rules } from "../fields.ts";
import { globsOf } from "./patterns.ts";
import { given, honoured, noted, stops, type Reading } from "./reading.ts";

export const COMMON_FIELDS: Rules = {
  // Members are watched, so there is nothing to do at an interval.
  ...honoured("interval", "timeout", "suspend", "serviceAccountName", "targetNamespace"),
  commonMetadata: { fields: honoured("labels", "annotations") },
  dependsOn: {
    fields: { ...honoured("name", "namespace"), readyExpr: noted("It waits until the dependency is ready instead.") },
  },
  healthCheckExprs: { fields: honoured("apiVersion", "kind", "current", "inProgress", "failed") },
  kubeConfig: {
    fields: {
      secretRef: { fields: honoured("name", "key") },
      configMapRef: stops("A cloud's workload identity is not used. Name a Secret with a kubeconfig."),
    },
  },
};

export const PATCH_FIELDS: Rules = {
  ...honoured("patchesStrategicMerge", "patchesJson6902"),
  patches: { fields: honoured("patch", "target") },
  images: { fields: honoured("name", "newName", "newTag", "digest") },
};

export function commonSettings(reading: Reading, spec: JsonObject): JsonObject {
  const rules = listAt(spec, "healthCheckExprs");
  return given({
    targetNamespace: spec.targetNamespace || reading.own.ref.namespace,
    cluster: clusterOf(reading, spec),
    serviceAccount: accountOf(reading, spec),
    allowEmpty: reading.around.root.allowEmpty || undefined,
    suspend: spec.suspend === true || undefined,
    timeout: reading.duration(reading.own, "timeout", 1000),
    dependsOn: listAt(spec, "dependsOn").map((it) => dependencyOf(reading, it)),
    commonMetadata: given(objectAt(spec, "commonMetadata")),
    healthRules:
      rules.length > 0
        ? [...rules, ...listAt(asJson(pick(reading.around.root, ["healthRules"])), "healthRules")]
        : undefined,
  });
}

function clusterOf(reading: Reading, { kubeConfig }: JsonObject): string | undefined {
  if (kubeConfig === undefined || kubeConfig === null) return undefined;
  const [secret = "", key] = ["name", "key"].map((it) => textAt(kubeConfig, "secretRef", it) || undefined);
  const name = clusterNameOf({ namespace: reading.own.ref.namespace, secret, key });
  if (secretNamedBy(name)?.secret !== secret && !textAt(kubeConfig, "configMapRef", "name"))
    reading.refuse("spec.kubeConfig.secretRef must have the name of a Secret, and may have one of its keys.");
  return name;
}

/** Undefined for the rights of the sync that declares it. */
function accountOf({ own: { ref }, flags }: Reading, spec: JsonObject): Json | undefined {
  const name = spec.serviceAccountName || flags.defaultServiceAccount;
  if (typeof name !== "string") return name;
  return !isObject(spec.kubeConfig) && FLUX_ACCOUNTS.includes(name) && flags.namespaces.includes(ref.namespace)
    ? undefined
    : `${ref.namespace}/${name}`;
}

function dependencyOf({ own, around }: Reading, reference: Json): string {
  const ref = referredBy(reference, own.ref);
  const found = around.find(ref);
  const isBootstrapped = !found && ref.kind === "Kustomization" && ref.name === FLUX_SYSTEM;
  return isBootstrapped ? own.root : found?.isRoot ? found.root : syncNameOf(ref);
}

/** With those in the forms of the beta versions, in the order in which kustomize applies them. */
export function patchesOf(holder: Json | undefined): Json[] {
  return [
    ...listAt(holder, "patchesStrategicMerge").map((it) => ({ patch: JSON.stringify(it) })),
    ...listAt(holder, "patches").map((it) => given(objectAt(it))),
    ...listAt(holder, "patchesJson6902").map((it) => ({ ...objectAt(it), patch: JSON.stringify(listAt(it, "patch")) })),
  ];
}

/** Flux takes an empty field for one that is not set. */
export function imagesOf(holder: Json | undefined): JsonObject[] {
  return listAt(holder, "images").map((it) => pickBy(objectAt(it), (value) => value !== "" && value !== null));
}

/** The setting `ignore`. Undefined if it cannot say the same. */
export function ignoreRulesOf(rules: readonly Json[]): JsonObject[] | undefined {
  const translated = rules.map((rule) => {
    const { group, kind, namespace, name, labelSelector, annotationSelector } = objectAt(rule, "target");
    const fields = listAt(rule, "paths");
    const [kinds, namespaces, names] = [kind, namespace, name].map((it) =>
      it ? globsOf(textAt(it) ?? "(") : [undefined],
    );
    if (labelSelector || annotationSelector || fields.includes("") || !kinds || !namespaces || !names) return undefined;
    if (kinds.some((it) => it?.includes("*")) || (group && (!kind || !/^[\w.-]+$/.test(textAt(group) ?? ""))))
      return undefined;
    const suffix = group ? `.${textAt(group)}` : "";
    return kinds.flatMap((ofKind) =>
      namespaces.flatMap((where) =>
        names.map((named) => given({ kind: ofKind && ofKind + suffix, namespace: where, name: named, fields })),
      ),
    );
  });
  return translated.every((it) => it !== undefined) ? translated.flat() : undefined;
}

/** An entry of `substituteFrom` or `valuesFrom`, as an input. */
export function inputOf(reading: Reading, reference: Json, field: string): JsonObject {
  const { kind, name, optional } = objectAt(reference);
  if (kind !== "Secret" && kind !== "ConfigMap") reading.refuse(`Each kind in ${field} must be Secret or ConfigMap.`);
  return given({ [kind === "Secret" ? "secret" : "configMap"]: name, namespace: reading.own.ref.namespace, optional });
}
