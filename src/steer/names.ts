import didYouMean from "didyoumean2";
import { uniqBy } from "es-toolkit";
import { core, nameOf, type Api } from "../kube/api.ts";
import type { Call } from "../kube/client.ts";
import { textAt, type JsonObject } from "../model/json.ts";
import { LABEL, statusName } from "../model/names.ts";
import { UsageError } from "../model/errors.ts";
import { listSome } from "../model/text.ts";
import type { Report } from "../state/report.ts";
import { reportIn } from "../status/document.ts";

/** Undefined for another ConfigMap that carries a sync's label. */
export function syncOf(parent: JsonObject): string | undefined {
  const name = textAt(parent, "metadata", "labels", LABEL.sync) ?? "";
  return nameOf(parent) === statusName(name) ? name : undefined;
}

export function namedAs({ name, report }: { readonly name: string; readonly report: Report | undefined }): Named {
  return { name, object: report?.object, parent: report?.parent };
}

/** Every sync that has a status. */
export async function syncsIn(api: Api, namespace: string, call: Call): Promise<Named[]> {
  const named = (parent: JsonObject): Named[] => {
    const name = syncOf(parent);
    return name === undefined ? [] : [namedAs({ name, report: reportIn(parent) })];
  };
  return (await api.list(core("configmaps", namespace), { ...call, selector: LABEL.sync }, named)).items.flat();
}

/** A sync, and the interpreted object that declares it, as in `HelmRelease apps/podinfo`. */
export interface Named {
  readonly name: string;
  readonly object?: string | undefined;
  /** The sync whose output has that object. */
  readonly parent?: string | undefined;
}

const SHORT_KINDS: Readonly<Record<string, readonly string[]>> = {
  kustomization: ["ks"],
  helmrelease: ["hr"],
  application: ["app"],
  applicationset: ["appset"],
};

/** All that a person may type for it, the longest first. */
function spellingsOf({ object }: Named): string[] {
  const [kind = "", namespace, name] = object?.toLowerCase().split(/[ /]/) ?? [];
  if (name === undefined) return [];
  const kinds = [kind, ...(SHORT_KINDS[kind] ?? [])];
  return [...kinds.flatMap((it) => [`${it}/${namespace}/${name}`, `${it}/${name}`]), `${namespace}/${name}`, name];
}

/** The name that a person is told to type. */
export function typedName(sync: Named): string {
  return sync.object?.replace(" ", "/") ?? sync.name;
}

/** The sync that the text names, if any. A sync's own name always means that sync. */
export function findSync(text: string, known: readonly Named[]): string | undefined {
  if (known.some(({ name }) => name === text)) return text;
  const spelling = text.toLowerCase().replace(" ", "/");
  const matches = uniqBy(
    known.filter((it) => spellingsOf(it).includes(spelling)),
    ({ name }) => name,
  );
  if (matches.length <= 1) return matches[0]?.name;
  const choices = listSome(matches.map(typedName).toSorted(), 20);
  throw new UsageError(`"${text}" could mean ${matches.length} syncs. Give one of: ${choices}.`);
}

/** As `findSync`, but it throws if there is none. */
export function syncNamed(text: string, known: readonly Named[], where = ""): string {
  const name = findSync(text, known);
  if (name !== undefined) return name;
  throw noSuchSync(text, known, where);
}

function nearestSpelling(name: string, syncs: readonly Named[]): string | null {
  return didYouMean(
    name,
    syncs.flatMap((it) => [it.name, ...spellingsOf(it)]),
  );
}

/** The sync that a misspelt name may have meant. */
export function nearestSync(name: string, syncs: readonly Named[]): Named | undefined {
  const nearest = nearestSpelling(name, syncs) ?? "";
  return syncs.find((it) => it.name === nearest || spellingsOf(it).includes(nearest));
}

export function noSuchSync(name: string, syncs: readonly Named[], where = ""): UsageError {
  const nearest = nearestSpelling(name, syncs);
  const known = syncs.map(typedName);
  const others =
    known.length > 0 ? `The syncs are: ${listSome(known, 20)}.` : "It has no syncs: check --namespace and --context.";
  return new UsageError(`There is no sync "${name}"${where}. ${nearest ? `Did you mean "${nearest}"?` : others}`);
}
