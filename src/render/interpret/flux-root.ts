// The Kustomization by which Flux syncs the folder that holds it. Under Setpoint that is the root, whose settings count.

import { posix } from "node:path";
import { isEqual } from "es-toolkit";
import { canonicalJson } from "../../model/digest.ts";
import { FLUX_ACCOUNTS, FLUX_SYSTEM, sourceIgnore, sourceNamedBy } from "../../model/flux.ts";
import { formatRef, type ObjectRef } from "../../model/identity.ts";
import { listAt, objectAt, textAt, valueAt, type Json, type JsonObject } from "../../model/json.ts";
import type { Manifest } from "../../model/manifest.ts";
import { invalid } from "../failures.ts";
import { ignoredBy } from "../files/ignored.ts";
import type { IgnoreSettings } from "../files/settings.ts";
import { optsOut } from "../substitute/substitution.ts";
import type { InterpretSettings } from "./tool.ts";

/** These change nothing that is applied or deleted. A file that needs `decryption` says so itself. */
const HARMLESS = new Set([
  ..."path sourceRef interval retryInterval timeout wait healthChecks healthCheckExprs".split(" "),
  ..."dependsOn deletionPolicy force decryption validation buildMetadata ignoreMissingComponents".split(" "),
]);

/** What Flux never saw, a root that interprets it does not apply either. */
export function usualIgnoreFiles({ interpret, lineage }: InterpretSettings): IgnoreSettings | undefined {
  return interpret?.includes("flux") && !lineage ? { file: sourceIgnore().file } : undefined;
}

/** Throws if it is, and asks for something that the root's settings lack. */
export function isRootOf(
  { body, origin }: Manifest,
  ref: ObjectRef,
  sync: InterpretSettings,
  output: readonly Manifest[],
): boolean {
  const spec = objectAt(body, "spec");
  if (
    sync.lineage ||
    spec.kubeConfig ||
    posix.join("/", textAt(spec, "path") ?? "", "/") !== posix.join("/", sync.path, "/")
  )
    return false;
  const named = sourceNamedBy(spec.sourceRef, ref.namespace);
  const source = output.find(
    ({ kind, name, namespace = sync.targetNamespace }) =>
      kind === named.kind && name === named.name && namespace === named.namespace,
  );
  if (named.name !== FLUX_SYSTEM && !isSameRepository(textAt(source?.body, "spec", "url"), sync)) return false;

  const lacking = Object.entries(spec)
    .filter(([key, value]) => !HARMLESS.has(key) && value !== null && !isEqual(value, []) && !isEqual(value, {}))
    .filter(([key]) => key !== "postBuild" || output.some(hasVariables))
    .flatMap(([key, value]) => lackOf(key, value, ref, sync)?.replace(/^/, `spec.${key} `) ?? []);
  if (valueAt(source?.body, "spec", "verify") && !sync.verify) lacking.push("its source's spec.verify needs `verify`");
  const isIgnored = ignoredBy([textAt(source?.body, "spec", "ignore") ?? ""]);
  if (output.some((it) => isIgnored(it.origin.file))) lacking.push("its source's spec.ignore needs `ignoreFiles`");
  if (lacking.length === 0) return true;
  throw invalid(
    origin,
    `${formatRef(ref)} is the sync ${sync.name} itself, whose settings count: ${lacking.join(", and ")}.`,
  );
}

/** The descriptions in Flux's own CRDs mention some. */
function hasVariables({ body, name }: Manifest): boolean {
  return !name.endsWith(".fluxcd.io") && !optsOut(body) && /\$[${]/.test(canonicalJson(body));
}

/** By its name, since it has other addresses over SSH and at a mirror. A checkout may lie in a folder of any name. */
function isSameRepository(url: string | undefined, { repo, path }: InterpretSettings): boolean {
  if (url === undefined) return false;
  const [own, other] = [repo, url].map((it) => posix.basename(it, ".git").toLowerCase());
  return own === other || (posix.isAbsolute(repo) && path !== ".");
}

/** What the root's settings would have to have, in words that follow the field's name. */
function lackOf(key: string, value: Json | undefined, ref: ObjectRef, sync: InterpretSettings): string | undefined {
  const kustomize: Readonly<Record<string, unknown>> = sync.kustomize ?? {};
  const unless = (isThere: unknown, setting: string): string | undefined =>
    isThere ? undefined : `needs \`${setting}\``;
  switch (key) {
    case "prune":
      return unless(value === true || sync.prune !== true, "prune: false");
    case "suspend":
      return unless(value !== true || sync.suspend, "suspend: true");
    case "serviceAccountName":
      return unless(
        FLUX_ACCOUNTS.includes(textAt(value) ?? "") || sync.serviceAccount === `${ref.namespace}/${textAt(value)}`,
        "serviceAccount",
      );
    case "targetNamespace":
      return unless(kustomize.namespace === value, "kustomize.namespace");
    case "postBuild":
      return unless(substitutes(objectAt(value), sync), "substitute")?.concat(", with `flux: {}`");
    case "commonMetadata":
      return unless(isEqual(sync.commonMetadata, value), key);
    case "patches":
    case "images":
    case "components":
    case "namePrefix":
    case "nameSuffix":
      return unless(isEqual(kustomize[key], value), `kustomize.${key}`)?.concat(" with the same value");
    default:
      return "is not honoured there";
  }
}

function substitutes(postBuild: JsonObject, { substitute }: InterpretSettings): boolean {
  const { vars = {}, from = [] } = substitute ?? {};
  const hasVars = Object.entries(objectAt(postBuild, "substitute")).every(([name, it]) => vars[name] === it);
  return hasVars && from.length >= listAt(postBuild, "substituteFrom").length;
}
