import { mapValues, pick } from "es-toolkit";
import { sourceNamedBy } from "../../model/flux.ts";
import { groupOf, kindId } from "../../model/identity.ts";
import { isObject, listAt, objectAt, textAt, type Json, type JsonObject } from "../../model/json.ts";
import { asJson } from "../../settings/output.ts";
import { normalPath } from "../../settings/validate.ts";
import type { Rules } from "../fields.ts";
import type { Translate } from "../translation.ts";
import { artifactOf } from "./artifacts.ts";
import { COMMON_FIELDS, commonSettings, ignoreRulesOf, imagesOf, inputOf, PATCH_FIELDS, patchesOf } from "./common.ts";
import { given, honoured, noted, Reading, secretOf, stops } from "./reading.ts";

const FIELDS: Rules = {
  ...COMMON_FIELDS,
  ...PATCH_FIELDS,
  ...honoured("path", "prune", "deletionPolicy", "wait", "force", "retryInterval", "validation"),
  ...honoured("namePrefix", "nameSuffix", "components", "ignoreMissingComponents"),
  sourceRef: { fields: honoured("apiVersion", "kind", "name", "namespace") },
  healthChecks: { fields: honoured("apiVersion", "kind", "name", "namespace") },
  ignore: { fields: honoured("paths", "target") },
  buildMetadata: noted("Objects get no annotations on where they come from."),
  postBuild: {
    fields: {
      ...honoured("substitute", "substituteStrategy"),
      substituteFrom: { fields: honoured("kind", "name", "optional") },
    },
  },
  decryption: {
    fields: {
      secretRef: "honoured",
      provider: stops("Only SOPS files are decrypted.", "sops"),
      serviceAccountName: noted("Key services are not asked as that account. Put credentials in the Secret."),
    },
  },
};

const FLUX_DEPLOYMENT = /^((source|kustomize|helm|notification|image-\w+)-controller|source-watcher|flux-operator)$/;

export const kustomization: Translate = (copy, around) => {
  const reading = new Reading(copy, around);
  const spec = reading.specOf(copy, FIELDS);
  const { namespace } = copy.ref;
  const files = artifactOf(reading, sourceNamedBy(spec.sourceRef, namespace), namespace);
  const ignore = ignoreRulesOf(listAt(spec, "ignore"));
  if (!ignore) reading.stop(copy, "spec.ignore", "A rule can choose fields only by kind, namespace and name.");
  const removal = removalOf(reading, spec);
  const settings = {
    ...commonSettings(reading, spec),
    ...files?.settings,
    ...removal,
    ...readinessOf(reading, spec),
    path: normalPath(textAt(spec, "path") ?? "."),
    scan: "flux",
    kustomize: given({
      ...pick(spec, ["components", "ignoreMissingComponents"]),
      namePrefix: spec.namePrefix || undefined,
      nameSuffix: spec.nameSuffix || undefined,
      images: imagesOf(spec).map((it) => (reading.flags.replacesImages ? { ...it, replace: true } : it)),
      namespace: spec.targetNamespace || undefined,
      patches: patchesOf(spec),
      remoteBases: reading.flags.noRemoteBases ? undefined : "network",
    }),
    substitute: substituteOf(reading, spec.postBuild),
    sops: sopsOf(reading, spec.decryption),
    recreate: spec.force === true || undefined,
    ignore,
  };
  return { ...reading.result(files && settings, files?.isRoots), onRemoval: removal.onRemoval };
};

function removalOf(reading: Reading, spec: JsonObject): JsonObject {
  const policies = ["MirrorPrune", "Delete", "WaitForTermination", "Orphan"] as const;
  const policy = reading.choice(reading.own, "deletionPolicy", policies) ?? "MirrorPrune";
  if (typeof spec.prune !== "boolean") reading.refuse("spec.prune must be true or false.");
  const prunes = spec.prune === true;
  const deletes = spec.suspend !== true && (policy === "MirrorPrune" ? prunes : policy !== "Orphan");
  return { prune: prunes || (deletes && "atRemoval"), onRemoval: deletes ? "prune" : "release" };
}

function readinessOf({ own, flags }: Reading, spec: JsonObject): JsonObject {
  if (spec.wait === true) return {};
  const readyChecks = listAt(spec, "healthChecks").map((it) => ({
    kind: kindId({ group: groupOf(textAt(it, "apiVersion") ?? "apps/v1"), kind: textAt(it, "kind") ?? "" }),
    namespace: textAt(it, "namespace") || (textAt(spec, "targetNamespace") ?? own.ref.namespace),
    name: textAt(it, "name"),
  }));
  if (isObject(spec.kubeConfig)) return { readyWhen: "applied", readyChecks };
  // Flux is not installed, so it would be waited for in vain.
  const isOfFlux = ({ kind, namespace, name = "" }: (typeof readyChecks)[number]): boolean =>
    kind.startsWith("FluxInstance.") ||
    (kind === "Deployment.apps" && flags.namespaces.includes(namespace) && FLUX_DEPLOYMENT.test(name));
  return { readyWhen: "applied", readyChecks: readyChecks.filter((it) => !isOfFlux(it)) };
}

function substituteOf(reading: Reading, postBuild: Json | undefined): JsonObject | undefined {
  if (!isObject(postBuild)) return undefined;
  const strategy = reading.choice(reading.own, "postBuild.substituteStrategy", ["WithVariables", "Always"]);
  return given({
    vars: mapValues(objectAt(postBuild, "substitute"), (it) => (typeof it === "number" ? String(it) : (it ?? ""))),
    from: listAt(postBuild, "substituteFrom").map((it) => inputOf(reading, it, "spec.postBuild.substituteFrom")),
    public: reading.around.root.substitute?.public,
    flux: { always: strategy === "Always", strict: reading.flags.isStrict },
  });
}

function sopsOf(reading: Reading, decryption: Json | undefined): JsonObject | undefined {
  if (!isObject(decryption)) return undefined;
  const keys = secretOf(reading.own, decryption.secretRef);
  // Flux's controller too asks the key services as itself, where the Secret has no credentials for them.
  return given({ ...(keys ? { keys: [keys] } : globalKeys(reading)), agentIdentity: true, checkMac: false });
}

/** Those that the controller has for all Kustomizations, or else the root's, as far as they are in the cluster. */
function globalKeys({ flags, around }: Reading): JsonObject {
  if (flags.ageKeys) return { ageKeys: [flags.ageKeys] };
  const sops = asJson(around.root.sops ?? {});
  const inCluster = (key: string): Json[] => listAt(sops, key).filter((it) => textAt(it, "secret"));
  return { keys: inCluster("keys"), ageKeys: inCluster("ageKeys") };
}
