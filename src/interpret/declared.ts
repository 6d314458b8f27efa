import { isEqual, omit, pick, pickBy } from "es-toolkit";
import { SyncError } from "../model/errors.ts";
import { formatRef } from "../model/identity.ts";
import { syncNameOf, type Copy, type Unsupported } from "../model/interpreted.ts";
import { isObject, listAt, objectAt, textAt, type JsonObject } from "../model/json.ts";
import { isSameRepo } from "../model/repo-url.ts";
import { limitOnCluster } from "../model/sync-limits.ts";
import { tenancyOf, type Tenancy } from "../model/tenancy.ts";
import { OWN_CLUSTER } from "../render/argocd/destination.ts";
import { ACCESS_KEYS } from "../render/sources/settings.ts";
import { termsBelow, withLimitsFrom, type Terms } from "../settings/confinement.ts";
import { admit, type Definition, type LentSource } from "../settings/definition.ts";
import { describe } from "../settings/file.ts";
import { asJson } from "../settings/output.ts";
import type { Settings, SyncSettings } from "../settings/schema.ts";
import { isRemote } from "../settings/validate.ts";
import { stepSchema } from "../settings/order.ts";
import { rolloutOf } from "./argocd/rolling-sync.ts";
import { applicationSet } from "./argocd/application-set.ts";
import { application } from "./argocd/application.ts";
import { helmRelease } from "./flux/helm-release.ts";
import { kustomization } from "./flux/kustomization.ts";
import type { Rights } from "./rights.ts";
import type { Surroundings, Translate, Translation } from "./translation.ts";

const TRANSLATIONS: Readonly<Record<string, Translate>> = {
  Kustomization: kustomization,
  HelmRelease: helmRelease,
  Application: application,
  ApplicationSet: applicationSet,
};

/** What every sync below a root takes from it, unless its object says otherwise. None of it changes what is rendered. */
const INHERITED = [
  "interpret",
  "timeout",
  "renderTimeout",
  "auditInterval",
  "windows",
  "pruneLimit",
  "protectKinds",
  "adopt",
  "editors",
  "healthRules",
  "labels",
  "commitStatuses",
] as const;

const OWN = Object.values(OWN_CLUSTER);

export type Declared = Definition & { readonly unsupported: readonly Unsupported[] };

/** The sync that a copy declares, with no more rights than the sync that has written the copy. */
export function declaredBy(copy: Copy, around: Surroundings, file: Settings, rights: Rights = {}): Declared {
  const translation = translated(copy, around);
  const declared = admitted(copy, translation, around, file, rights);
  if ("settings" in declared) return declared;
  // Other syncs then spare just what it would declare, and not all that it might.
  const meant = admitted(copy, { ...translation, unsupported: [] }, around, file, rights);
  const step = copy.ref.kind === "Application" ? stepSchema.safeParse(rolloutOf(copy, around).step).data : undefined;
  return { ...declared, step, ...("settings" in meant && { meant: meant.settings }) };
}

function admitted(
  copy: Copy,
  translation: Translation,
  around: Surroundings,
  file: Settings,
  rights: Rights,
): Declared {
  const { ref, parent, root, above } = copy;
  const name = syncNameOf(ref);
  // Guard: a declared sync has no more rights than the one above it.
  const writer = copy.writer ?? tenancyOf(around.root);
  const { entry, unsupported, usesRootSource, missing = [], lacksCluster, clusterAliases = [] } = translation;
  const refused = (problems: readonly string[], retry = false): Declared => ({
    error: new SyncError("InvalidDefinition", `${formatRef(ref)}: ${problems.join(" ")}`, { retry }),
    name,
    tenancies: lacksCluster ? [] : [writer],
    onRemoval: textAt(entry?.onRemoval ?? translation.onRemoval),
    unsupported,
  });

  const problems = problemsOf(translation, formatRef(ref));
  if (problems.length > 0) return refused(problems);
  if (rights.changedAt !== undefined)
    return refused([`The sync ${rights.changedAt} has other rights now, and has not declared it again.`], true);
  if (lacksCluster) return refused([lacksCluster], true);
  if (!entry || missing.length > 0)
    return refused([`It needs ${missing.map(formatRef).join(" and ")}, which no sync has declared yet.`], true);
  const isRoots = (repo: string | undefined): boolean => repo !== undefined && isSameRepo(repo, around.root.repo);
  const further = listAt(entry, "sources").map((it) => objectAt(it));
  if ((usesRootSource || further.some((it) => isRoots(textAt(it, "repo")))) && !mayLendSource(around.root, writer))
    return refused([`A tenant cannot use the source of ${root}. Declare one of its own.`]);

  const source = usesRootSource ? sourceOf(around.root, entry) : undefined;
  const terms = writer && termsBelow(writer, file);
  // In another cluster, the objects of Flux and Argo CD are for the controllers that run there.
  const inherited = omit(inheritedFrom(around.root), entry.cluster === undefined ? [] : ["interpret"]);
  const sync = admit({ ...withinTerms(entry, terms), name }, inherited, terms, source);
  if (Array.isArray(sync)) return refused(sync.map((it) => `As a sync, its ${describe(it)}.`));
  const sources = sync.sources?.map((it, at) =>
    isRoots(it.repo) ? { ...omit(it, ["auth"]), ...sourceOf(around.root, omit(further[at] ?? {}, ["auth"])) } : it,
  );
  const limits = [around.root.limits, copy.limits, rights.limits].flatMap((it) => it ?? []);
  const closing = limitOnCluster(
    limits,
    sync.cluster ? [sync.cluster, ...clusterAliases] : [...OWN, ...clusterAliases],
  );
  // A declared sync does not leave the clusters that the one above it is limited to.
  if (closing) return refused([`Its cluster is not permitted by ${closing.name}, which holds for the sync above it.`]);
  const limited = withLimitsFrom(limits, sources ? { ...sync, sources } : sync);
  if (typeof limited === "string") return refused([limited]);
  return { settings: { ...limited, lineage: { ref, parent, root, above, unsupported } }, unsupported };
}

function translated(copy: Copy, around: Surroundings): Translation {
  const effect = "It has secret values where none can be kept secret. Move them into a Secret that it refers to.";
  const hidden = { object: formatRef(copy.ref), field: "spec", effect, stops: true };
  return (!copy.hasHidden && TRANSLATIONS[copy.ref.kind]?.(copy, around)) || { unsupported: [hidden] };
}

function problemsOf({ mistakes = [], unsupported }: Translation, own: string): string[] {
  const subjectOf = ({ object, field }: Unsupported): string =>
    object === own ? field || "It" : [field, object].filter(Boolean).join(" of ");
  // Guard: a sync does not run without a field that decides what it does.
  const stopping = unsupported.filter(({ stops }) => stops);
  return [...mistakes, ...stopping.map((it) => `${subjectOf(it)} is not honoured. ${it.effect}`)];
}

/** Remote bases are on by default, so only a build that has one fails without them. */
function withinTerms(entry: JsonObject, terms: Terms | undefined): JsonObject {
  const { kustomize, sources } = entry;
  if (!terms || terms.allow.includes("remoteBases")) return entry;
  return {
    ...entry,
    ...(isObject(kustomize) && { kustomize: omit(kustomize, ["remoteBases"]) }),
    ...(Array.isArray(sources) && { sources: sources.map((it) => withinTerms(objectAt(it), terms)) }),
  };
}

function inheritedFrom(root: SyncSettings): JsonObject {
  const timing = root.schedule === undefined ? pick(root, ["interval"]) : pick(root, ["schedule", "timezone"]);
  return pickBy(asJson({ ...pick(root, INHERITED), ...timing }), (value) => value !== undefined);
}

/** A tenant gets nothing that it could not have asked for by the repository's address. */
function mayLendSource(root: SyncSettings, writer: Tenancy | undefined): boolean {
  const isPublic = isRemote(root.repo) && /^(https?|oci):\/\/[^@]*$/i.test(root.repo) && !root.auth;
  return isPublic || isEqual(writer?.serviceAccount, root.serviceAccount);
}

/** What the entry spells out, such as another ref, stays. */
function sourceOf(root: SyncSettings, entry: JsonObject): LentSource {
  const keys = (["ref", ...ACCESS_KEYS] as const).filter((key) => !(key in entry));
  return { ...pick(root, keys), repo: root.repo };
}
